"""`--all-groups`, on a broker of its own that has every kind of group, and an authorizer."""

import json
import re
from contextlib import ExitStack, closing
from threading import Event

import pytest
from confluent_kafka import ShareConsumer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from simulator.importers import read_live
from simulator.watch import watch_all
from tests.real_groups.by_hand import commit, joined_by_hand, member_of, write_aged
from tests.real_groups.support import invoke, offsets
from tests.support.broker import VERSION, WITH_ZOOKEEPER, start_cluster
from tests.support.waiting import wait_until

AUTHORIZER = {
    "authorizer.class.name": "kafka.security.authorizer.AclAuthorizer"
    if VERSION in WITH_ZOOKEEPER
    else "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}
SKIPPED = {
    "connect-cluster": "connect group",
    "secret": "not authorized",
    "of-a-secret-topic": "not authorized",
}


def allow_only_describe(broker, allowed, others):
    """A resource that has an ACL for somebody else is closed to us."""

    def binding(resource, user):
        kind = ResourceType.TOPIC if resource.startswith("topic:") else ResourceType.GROUP
        name, how = resource.removeprefix("topic:"), ResourcePatternType.LITERAL
        return AclBinding(
            kind, name, how, f"User:{user}", "*", AclOperation.DESCRIBE, AclPermissionType.ALLOW
        )

    admin = AdminClient({"bootstrap.servers": broker.bootstrap})
    bindings = [binding(r, "ANONYMOUS") for r in allowed] + [binding(r, "other") for r in others]
    for future in admin.create_acls(bindings).values():
        future.result()


def skipped(broker):
    return read_live(broker.bootstrap, None, timeout=120, sample=0).skipped


@pytest.mark.java
def test_a_whole_cluster_with_describe_alone(tmp_path):
    """One test, so that parallel workers start one broker between them."""
    with start_cluster(settings=AUTHORIZER) as broker, ExitStack() as stack:
        options = "--bootstrap-server", broker.bootstrap, "--all-groups", "--timeout=2m"
        for command in ["audit"], ["watch", "--for=100ms"]:
            done = invoke(*command, *options)
            assert (done.exit_code, "found no group of consumers" in done.stderr) == (2, True)

        for topic in "orders", "hidden", "open":
            broker.create_topic(2, name=topic)
        write_aged(broker, "orders", [[7_200, 3_600, 3_600, 60], [60]])
        groups = {
            "a-calm": [member_of("orders", [0]), member_of("orders", [1])],
            "b-uneven": [member_of("orders", [0, 1]), member_of("orders", [])],
            "d-gap": [member_of("orders", [0])],
            "of-a-secret-topic": [member_of("hidden", [0, 1])],
        }
        for name in "a-calm", "b-uneven", "d-gap", "secret":
            commit(broker, name, "orders", [4, 1])
        commit(broker, "c-stopped", "orders", [1, 1])
        for name, members in groups.items():
            stack.enter_context(joined_by_hand(broker, name, "consumer", members))
        stack.enter_context(joined_by_hand(broker, "connect-cluster", "connect", [(b"1", b"2")]))
        allow_only_describe(broker, ["topic:orders", *groups], ["secret", "topic:hidden"])
        wait_until(lambda: skipped(broker) == SKIPPED)

        worst_first = ["d-gap", "c-stopped", "b-uneven", "a-calm"]
        done = invoke("audit", *options, "--sample=0s")
        lines = done.stdout.splitlines()
        assert (done.exit_code, [line.split()[0] for line in lines[1:5]]) == (1, worst_first)
        assert re.fullmatch(r"c-stopped +broken +0 +3 +~(5[7-9]|6.)m +- +coverage", lines[2])
        assert re.findall(r"^([\w-]+): \w+ \(", done.stdout, re.MULTILINE) == worst_first[:3]
        assert lines[-2:] == [
            "4 groups: 2 broken, 1 warning, 1 healthy",
            "3 not judged (not authorized: 2, connect group: 1); --json names them",
        ]
        done = invoke("audit", "--bootstrap-server", broker.bootstrap, "--group=secret")
        assert (done.exit_code, "needs Describe on the group" in done.stderr) == (2, True)

        page = tmp_path / "page.html"
        done = invoke("watch", *options, "--for=100ms", "--html", page)
        assert (done.exit_code, "4 groups: 2 broken, 2 healthy" in done.stdout) == (1, True)
        assert "d-gap and c-stopped are broken: coverage" in page.read_text()

        stop = Event()

        def change_the_cluster(group, entry):
            if (group, entry.kind) == ("a-calm", "start"):
                commit(broker, "e-new", "open", [0, 0])
                with broker.admin() as admin:
                    admin.delete_groups(["c-stopped"])
                stop.set()

        seen = watch_all(broker.bootstrap, timeout=120, on_entry=change_the_cluster, stop=stop)
        printed = json.loads(json.dumps(seen.to_json()))
        assert printed["skipped"] == SKIPPED
        assert {(finding["group"], finding["rule"]) for finding in printed["violations"]} == {
            ("c-stopped", "deleted"),
            ("d-gap", "coverage"),
            ("e-new", "coverage"),
        }

        if broker.is_at_least("4.2"):
            config = {"bootstrap.servers": broker.bootstrap, "group.id": "queue"}
            stack.enter_context(closing(ShareConsumer(config))).subscribe(["open"])
            wait_until(lambda: skipped(broker).get("queue") == "share group")
            done = invoke("audit", "--bootstrap-server", broker.bootstrap, "--group=queue")
            assert "'queue' is a 'share' group, not a group of consumers" in done.stderr


def test_the_tools_own_all_groups_output_gets_the_same_overview():
    even, unread = {"a": {"t": [0]}, "b": {"t": [1]}}, {"a": {"t": [0]}, "-": {"t": [1]}}
    text = offsets(even, "calm") + "".join(offsets(unread, f"\x07g{n}") for n in range(23))
    said = invoke("audit", "--all-groups", stdin=text).stdout
    assert said.splitlines()[24].split() == ["calm", "healthy", "2", "1", "-", "-"]
    assert (said.count("coverage: nobody reads"), "\x07" in said) == (20, False)
    assert "3 more are in trouble" in said


@pytest.mark.parametrize(
    "arguments",
    [
        "audit --all-groups --group=g",
        "watch --all-groups --group=g",
        "watch",
        "watch --all-groups -o scenario.yaml",
    ],
)
def test_options_that_do_not_go_together(arguments):
    done = invoke(*arguments.split(), "--bootstrap-server=no-address")
    assert (done.exit_code, "--group" in done.stderr) == (2, True)
