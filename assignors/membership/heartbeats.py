"""How often a member sends heartbeats around a change in its group.

A partition that its owner has released lies unread until the next owner hears of that, and members
hear only by heartbeat. So a member that expects news asks often at first, and then less and less.
"""

_SHORTEST_INTERVAL = 0.01
# However long the news takes, hearing of it adds at most this share.
_SHARE_OF_WAIT = 1 / 3
# A whole group then sends at most 500 heartbeats a second.
_SECONDS_PER_MEMBER = 0.002


def fast_interval(usual: float, members: float, waited: float) -> float:
    """The time to the next heartbeat, for a member that has `waited` so long for news."""
    fast = max(_SHORTEST_INTERVAL, members * _SECONDS_PER_MEMBER, waited * _SHARE_OF_WAIT)
    return min(usual, fast)


def fast_period(usual: float) -> float:
    """After this long, heartbeats are back at the usual interval."""
    return usual / _SHARE_OF_WAIT
