"""Which client a member runs, from the bytes that it sent or else from its ids."""

from assignors.protocol.codec import Assignment, Subscription
from assignors.protocol.userdata import read_cooperative
from simulator.importers.snapshot import CONSUMER_PROTOCOL_ID
from simulator.scenario.settings import ClientKind

_DEFAULT_IDS: dict[str, ClientKind] = {
    "consumer-": "java",
    "connector-consumer-": "java",
    "rdkafka": "librdkafka",
    "kafka-assignors": "group-consumer",
    "kafka-python": "kafka-python",
    "aiokafka": "kafka-python",  # The nearest that is modelled.
}


def client_named(client_id: str) -> ClientKind | None:
    return next((c for start, c in _DEFAULT_IDS.items() if client_id.startswith(start)), None)


def client_by_ids(client_id: str, member_id: str) -> ClientKind | None:
    """Under the consumer protocol a client makes its own member id, each in its kind of base64."""
    named = client_named(client_id)
    if named or not CONSUMER_PROTOCOL_ID.fullmatch(member_id):
        return named or client_named(member_id)
    return "librdkafka" if {*"+/"} & {*member_id} else "java" if {*"-_"} & {*member_id} else None


def client_of(client_id: str, sent: Subscription, given: Assignment | None) -> ClientKind | None:
    """Clients differ in whether they write an absent field as null or as empty."""
    named = client_named(client_id)
    if sent.rack_id == "":
        return "librdkafka"
    if read_cooperative(sent.user_data)[1].from_memory:
        return "kafka-python"
    if not named and sent.version == 0 and sent.user_data == b"":
        return "kafka-python"
    if named == "librdkafka" and sent.version >= 3 and sent.rack_id is None:
        return "group-consumer"  # `assignors.confluent` keeps librdkafka's default id.
    # The leader wrote the assignment, so it speaks only for those with a like subscription.
    java_led = given is not None and given.user_data is None
    if not named and java_led and sent.user_data != b"":
        return "java"
    return named
