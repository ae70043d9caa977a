"""Java assignors, which run in a child process.

`build` compiles the host beside this file -> `jvm` talks to it -> `assignors` are its two kinds
"""
