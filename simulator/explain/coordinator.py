"""A coordinator's statements, each about one member and each told once."""

from collections.abc import Iterable, Iterator

from simulator.explain.logs import Statement
from simulator.explain.messages import DEPARTURES, REASONS, first_match
from simulator.explain.reasons import why_it_leaves


def tidy(statements: Iterable[Statement]) -> list[Statement]:
    tidied: list[Statement] = []
    gone: set[str] = set()
    never_joined: set[str] = set()
    for statement in statements:
        for each in _parts(statement):
            if each.kind in DEPARTURES:
                if each.member_id in gone:
                    continue
                gone.add(each.member_id)
                if each.kind == "leave":
                    each = each._replace(kind=why_it_leaves(each.fields.get("reason") or ""))
            elif each.kind == "join":
                gone.discard(each.member_id)
            elif each.kind == "never joined":
                never_joined.add(each.member_id)
            tidied.append(each)
    return [each for each in tidied if each.member_id not in never_joined]


def _parts(statement: Statement) -> Iterator[Statement]:
    at_ms, kind, member_id, fields, source, line = statement
    if kind == "rebalance":
        if found := first_match("coordinator", REASONS, fields["reason"] or ""):
            _, cause, details = found
            member_id = details.get("member", "")
            yield from _parts(Statement(at_ms, cause, member_id, details, source, line))
        yield statement
    elif "members" in fields:
        for each in fields["members"].split(", "):
            yield Statement(at_ms, kind, each, {}, source, line)
    elif kind == "return":
        yield statement._replace(kind="away", member_id=fields["old"])
        yield statement
    elif kind == "replaced":
        yield statement._replace(kind="present")
        yield statement
    elif kind == "away" and "instance" not in fields:
        # The classic coordinator does not log the new id, which begins with the instance id too.
        instance = member_id.rsplit("-", 5)[0]
        yield statement._replace(fields={"instance": instance})
        yield Statement(at_ms, "return", "", {"instance": instance}, source, line)
    else:
        yield statement
