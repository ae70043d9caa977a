import json
from collections import defaultdict
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace

import pytest

from assignors import IdModPartitioner, PartitionerError
from tests.partitioners.support import cluster_of, place

SEVEN = cluster_of(7)
DEEP = pytest.param("[" * 10**5, id="deep")
FORMS = {
    "dict": lambda message: message,
    "mapping": MappingProxyType,
    "object": lambda m: json.loads(json.dumps(m), object_hook=lambda d: SimpleNamespace(**d)),
    "text": json.dumps,
    "bytes": lambda message: json.dumps(message).encode(),
    "bytearray": lambda message: bytearray(json.dumps(message).encode()),
    "memoryview": lambda message: memoryview(json.dumps(message).encode()),
}
in_every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@in_every_form
def test_partition_is_id_mod_count(form):
    ids = [0, 44, "44", "044", 44.0, -1, "-1", 2**64 + 1, str(2**64 + 1), 10**600]
    found = [place(IdModPartitioner(), SEVEN, b"ignored", form({"id": id_})) for id_ in ids]
    assert found == [0, 2, 2, 2, 2, 6, 6, 3, 3, 1]


@in_every_form
def test_dotted_path_descends(form):
    message = {"id": 1, "order": {"id": 2, "customer": {"id": 12}}}
    assert place(IdModPartitioner("order.customer.id"), SEVEN, value=form(message)) == 5


def test_decimal_from_a_database_is_an_id():
    assert place(IdModPartitioner(), SEVEN, value={"id": Decimal("44.00")}) == 2


@in_every_form
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"inner": {"id": 1}}, "missing"),
        ({"id": None}, "missing or null"),
        ({"id": True}, "boolean"),
        ({"id": 4.5}, "4.5 is not a whole number"),
        ({"id": 1e22}, "too large to be exact"),
        ({"id": float("nan")}, "nan is not a whole number"),
    ],
)
def test_unusable_id_names_field_topic_and_cause(form, message, cause):
    with pytest.raises(PartitionerError, match=f"field 'id' .* topic 't': .*{cause}"):
        place(IdModPartitioner(), SEVEN, value=form(message))


@pytest.mark.parametrize("id_", ["", "4.5", "4_2", "42\n", "४२", [1], 1j, Decimal("Infinity")])
def test_only_plain_integers_are_ids(id_):
    with pytest.raises(PartitionerError, match="not a whole number"):
        place(IdModPartitioner(), SEVEN, value={"id": id_})


@pytest.mark.parametrize("value", [None, 42, "42", b"[1]", b"", b"\xff", "{id: 1}", DEEP])
def test_value_without_fields_is_refused(value):
    with pytest.raises(PartitionerError, match=r"missing|not readable as JSON"):
        place(IdModPartitioner(), SEVEN, value=value)


def test_a_default_is_not_taken_for_an_id():
    message = defaultdict(int)
    with pytest.raises(PartitionerError, match="missing"):
        place(IdModPartitioner(), SEVEN, value=message)
    assert not message


@pytest.mark.parametrize("field", ["", "a..b", ".id", None])
def test_bad_field_is_refused_at_once(field):
    with pytest.raises(ValueError, match="field must be"):
        IdModPartitioner(field)
