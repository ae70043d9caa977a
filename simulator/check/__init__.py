"""The search for a case that breaks a plug-in.

histories -> a subject judges each, in a sandbox -> shrink -> grades -> report
"""
