"""What surrounds a call: `around=` and context variables."""

import asyncio
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

import pytest

from assignors import Batch, Retry
from tests.handlers.shop import failing, number

tenant = ContextVar("tenant", default="nobody")
on_tasks = pytest.mark.parametrize("shop", ["tasks"], indirect=True)


def noting(events, name):
    @contextmanager
    def around(call):
        events.append(f"{name} enters")
        try:
            yield
        except Exception as error:
            events.append(f"{name} sees {type(error).__name__}")
            raise
        events.append(f"{name} leaves")

    return around


def test_the_earliest_is_the_outermost_and_the_dead_letter_is_wrapped_too(shop):
    events = []
    shop.send(1)
    shop.run(
        failing(0),
        around=[noting(events, "a"), noting(events, "b")],
        dead_letter=lambda record, error: events.append("dead"),
    )
    assert events == [
        *("a enters", "b enters", "b sees ValueError", "a sees ValueError"),
        *("a enters", "b enters", "dead", "b leaves", "a leaves"),
    ]


@pytest.mark.parametrize("delivery", ["at-least-once", "effectively-once", "exactly-once"])
def test_a_call_knows_its_records_its_attempt_and_a_dead_letters_error(shop, delivery):
    seen = []

    def around(call):
        assert call.group == "billing" and call.status().in_hand == 1
        seen.append(([*map(number, call.records)], call.attempt, type(call.error)))
        return nullcontext()

    shop.send(3, keys=1)
    how = {"retry": Retry(attempts=2), "dead_letter": shop.dead_letter, "delivery": delivery}
    shop.run(failing(1), around=[around], **how)
    none = type(None)
    tries = [([1], 1, none), ([1], 2, none), ([1], 2, ValueError)]
    assert seen == [([0], 1, none), *tries, ([2], 1, none)]


def test_a_batch_is_one_call(shop):
    sizes = []
    shop.send(30)
    around = [lambda call: nullcontext(sizes.append(len(call.records)))]
    shop.run(around=around, batch=Batch(10, max_wait=1))
    assert sizes == [10, 10, 10]


def test_an_error_that_it_swallows_finishes_the_record_and_sends_nothing(shop):
    def handle(record, out):
        out.send("invoices", record.value)
        failing(1)(record)

    shop.send(3, keys=1)
    shop.run(handle, producer={}, around=[lambda call: suppress(ValueError)])
    assert [*map(number, shop.cluster.records("invoices"))] == [0, 2]


@asynccontextmanager
async def in_time(call):
    async with asyncio.timeout(2):
        yield


@on_tasks
def test_an_async_manager_can_time_a_call_out(shop):
    async def handle(record):
        await asyncio.sleep(100 if number(record) == 1 else 0)

    async def main(cluster):
        await shop.consumer().run_async(handle, around=[in_time], dead_letter=shop.dead_letter)

    shop.send(5, keys=1)
    shop.cluster.start(main)
    shop.cluster.drain()
    assert isinstance(shop.dead.pop(1), TimeoutError) and not shop.dead


@pytest.mark.parametrize(
    ("shop", "around"),
    [("threads", in_time), ("threads", lambda call: None), ("tasks", lambda call: (yield))],
    indirect=["shop"],
)
def test_a_function_that_gives_no_fit_manager_is_no_fault_of_a_record(shop, around):
    shop.send(1)
    with pytest.raises(TypeError, match="around="):
        shop.start(around=[around], retry=Retry())
        shop.cluster.advance(10)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"concurrency": 4, "order_by": "key"},
        {"concurrency": 4, "batch": Batch(3)},
        {"producer": {}},
        {"delivery": "effectively-once"},
    ],
    ids=str,
)
def test_each_call_starts_from_the_callers_context_variables(shop, how, monkeypatch):
    seen, consumer = [], shop.consumer

    def handle(*_):
        seen.append(tenant.get())
        tenant.set("an earlier record's")
        if len(seen) % 4 == 0:
            raise ValueError

    def dead_letter(record, error):
        seen.append(tenant.get())

    monkeypatch.setattr(shop, "consumer", lambda: tenant.set("the caller's") and consumer())
    shop.send(40)
    shop.run(handle, dead_letter=dead_letter, **how)
    assert set(seen) == {"the caller's"}


def test_what_a_manager_sets_reaches_the_handler_and_no_other_call(shop):
    seen = []

    def around(call):
        seen.append(tenant.get())
        tenant.set(number(call.records[0]))
        return nullcontext()

    shop.send(2, keys=1)
    shop.run(lambda record: seen.append(tenant.get()), around=[around])
    assert seen == ["nobody", 0, "nobody", 1]
