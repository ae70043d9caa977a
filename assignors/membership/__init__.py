"""A member of a classic consumer group.

`member.GroupMember` and its parts do no I/O and read no clock, so the simulator and the property
tests run the code that production does. Only `thread`, `connections` and `wire` touch the network.
"""
