"""A strategy in the code or the properties of the client that is to run it."""

from collections.abc import Mapping, Sequence

from simulator.compare.candidates import OFFERED, Candidate
from simulator.hosts.factory import PluginDescription
from simulator.hosts.java.assignors import BROKER_SIDE, CLIENT_SIDE, as_property
from simulator.scenario import Scenario
from simulator.scenario.resolved import ScenarioMember

_OWN_SETTINGS = ("rack", "slot", "weight")
_TOPICS_SHOWN = 4


def configuration(scenario: Scenario, candidate: Candidate) -> str | None:
    """For one member of the first group. None where its client has no way to say it."""
    group, member = next((g, m) for g in scenario.groups for m in scenario.everyone(g))
    client = candidate.settings.get("client", member.settings.client)
    if not candidate.listed:
        return None
    if candidate.protocol == "consumer":
        name = candidate.listed[0].label.removeprefix("broker:")
        if client == "group-consumer" and name in BROKER_SIDE:
            return _consumer_protocol_in_python(group, member, name)
        return _consumer_protocol(candidate.listed[0])
    back = "group.protocol=classic\n" if member.settings.protocol == "consumer" else ""
    if client == "java":
        properties = _java(candidate.listed)
        return back + properties if properties else None
    if client == "librdkafka":
        labels = [each.label for each in candidate.listed]
        known = set(labels) <= set(OFFERED[client])
        return f"{back}partition.assignment.strategy={','.join(labels)}" if known else None
    if not all(each.module for each in candidate.listed):
        return None
    return _python(scenario, group, member, client, candidate.listed)


def _consumer_protocol(assignor: PluginDescription) -> str:
    name = assignor.label.removeprefix("broker:")
    if name in BROKER_SIDE:
        return f"group.protocol=consumer\ngroup.remote.assignor={name}"
    own = [f"{key}={as_property(value)}" for key, value in assignor.arguments.items()]
    brokers = [
        "# On every broker:",
        f"group.consumer.assignors=uniform,range,{assignor.name}",
        *own,
    ]
    consumers = ["group.protocol=consumer", "group.remote.assignor=WHAT_ITS_NAME_METHOD_RETURNS"]
    return "\n".join([*brokers, "# On every consumer:", *consumers])


def _consumer_protocol_in_python(group: str, member: ScenarioMember, name: str) -> str:
    if member.settings.client == "librdkafka":
        module = "assignors.confluent"
        arguments = [
            f'    CONFIG | {{"group.protocol": "consumer", "group.remote.assignor": "{name}"}}'
        ]
        end = [")", f"consumer.subscribe([{_topics(member)}])"]
    else:
        module, arguments, end = "assignors", _common_arguments(group, member), [")"]
        arguments += ['    group_protocol="consumer",', f'    group_remote_assignor="{name}",']
    opening = [f"from {module} import GroupConsumer", "", "consumer = GroupConsumer("]
    return "\n".join([*opening, *arguments, *end])


def _java(listed: Sequence[PluginDescription]) -> str | None:
    classes = [e.name if e.interface == "java" else CLIENT_SIDE.get(e.label, "") for e in listed]
    if not all(classes):
        return None
    own = [f"{key}={as_property(value)}" for e in listed for key, value in e.arguments.items()]
    return "\n".join([f"partition.assignment.strategy={','.join(classes)}", *own])


def _python(
    scenario: Scenario,
    group: str,
    member: ScenarioMember,
    client: str,
    listed: Sequence[PluginDescription],
) -> str:
    offered = {key: getattr(member.settings, key) for key in _OWN_SETTINGS}
    # The simulator hands over each partition's rate, which in production a GroupConsumer measures.
    weighs = any(each.module == "assignors" and "load" in each.parameters for each in listed)
    offered["load"] = "rate" if scenario.producers and weighs else None
    confluent = member.settings.client == "librdkafka"
    if confluent:
        module, consumer = "assignors.confluent", "GroupConsumer"
    elif listed[0].interface == "aiokafka":
        module, consumer = "aiokafka", "AIOKafkaConsumer"
    elif client == "group-consumer" or offered["load"]:
        module, consumer = "assignors", "GroupConsumer"
    else:
        module, consumer = "kafka", "KafkaConsumer"
    imports = {module: {consumer}}
    for each in listed:
        imports.setdefault(str(each.module), set()).add(each.name)
    lines = [f"from {home} import {', '.join(sorted(imports[home]))}" for home in sorted(imports)]

    strategies = ", ".join(_expression(each, offered) for each in listed)
    own = [key for key in _OWN_SETTINGS if f"{key}=" in strategies]
    remark = f"  # each member's own {' and '.join(own)}" if own else ""
    lines += ["", f"consumer = {consumer}("]
    if confluent:
        lines += ["    CONFIG,  # as today, without partition.assignment.strategy"]
        lines += [f"    assignors=[{strategies}],{remark}", ")"]
        return "\n".join([*lines, f"consumer.subscribe([{_topics(member)}])"])
    lines += _common_arguments(group, member)
    return "\n".join([*lines, f"    partition_assignment_strategy=[{strategies}],{remark}", ")"])


def _common_arguments(group: str, member: ScenarioMember) -> list[str]:
    lines = [
        f"    {_topics(member)},",
        "    bootstrap_servers=SERVERS,",
        f"    group_id={_literal(group)},",
    ]
    if member.instance_id:
        lines.append(f"    group_instance_id={_literal(member.instance_id)},  # each member's own")
    return lines


def _topics(member: ScenarioMember) -> str:
    few = 0 < len(member.topics) <= _TOPICS_SHOWN
    return ", ".join(map(_literal, member.topics)) if few else "*TOPICS"


def _expression(assignor: PluginDescription, offered: Mapping[str, object]) -> str:
    own = {key: offered[key] for key in assignor.parameters if offered.get(key) is not None}
    arguments = [*map(_literal, assignor.positional)]
    arguments += [f"{key}={_literal(v)}" for key, v in {**own, **assignor.arguments}.items()]
    called = arguments or not assignor.is_class
    return f"{assignor.name}({', '.join(arguments)})" if called else assignor.name


def _literal(value: object) -> str:
    text = repr(value)
    return text if '"' in text or "\\" in text else text.replace("'", '"')
