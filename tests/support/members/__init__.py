"""Real consumers of four clients, which take orders and say what happens to them.

    config = {"bootstrap.servers": broker.bootstrap, "group.id": "billing", **strategy(...)}
    with start_member("java", config, handler_ms=100) as member:
        member.subscribe(["orders"])
        wait_until(lambda: member.owned)

`config` has the client's own properties; the two Python clients take Java's names.
"""

from tests.support.members.handles import Event, Jvm, Member, start_member, strategy

__all__ = ["Event", "Jvm", "Member", "start_member", "strategy"]
