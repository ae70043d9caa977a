"""Plays a history with real processes on a real broker: SIGKILL, SIGSTOP, SIGTERM and real time."""

import multiprocessing
import os
import signal
import time
from contextlib import ExitStack, contextmanager
from itertools import count

from kafka import KafkaProducer

from assignors import GroupConsumer
from simulator.testing.services.history import DRAIN, Send, Wait
from simulator.testing.services.play import handler_ms
from tests.service.services import TOPICS
from tests.support.broker import unique
from tests.support.waiting import wait_until

_SIGNALS = {"crash": signal.SIGKILL, "stall": signal.SIGSTOP}
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__])


class RealConsumer(GroupConsumer):
    """It raises the signal of a fault that waits for one of its moments."""

    host = None
    has_polled = False

    def subscribe(self, topics=(), **options):
        super().subscribe([self.host.topic], **options)

    def run(self, *arguments, **options):
        return super().run(*arguments, around=[self._around], **options)

    def poll(self, *arguments):
        self._end_work()
        if polled := super().poll(*arguments):
            self.host.reach("handling")
            self.has_polled = True
        return polled

    def commit(self):
        self._end_work()
        super().commit()
        self.host.reach("committed")

    def _end_work(self):
        if self.has_polled:
            self.has_polled = False
            self.host.reach("handled")

    @contextmanager
    def _around(self, call):
        self.host.reach("handling")
        self.host.take_turn(call.records[0].value["id"])
        yield
        self.host.shared.pop(("unfinished", call.records[0].value["id"]), None)
        self.host.reach("handled")


class Host:
    """What a process is given in place of a `Cluster`."""

    def __init__(self, topic, settings, shared, delays):
        self.topic, self.settings, self.shared, self.delays = topic, settings, shared, delays

    def consumer(self, *topics, **settings):
        RealConsumer.host = self
        return RealConsumer(*topics, **settings | self.settings)

    def reach(self, moment):
        if kind := self.shared.pop(moment, None):
            self.shared[kind, os.getpid()] = True
            os.kill(os.getpid(), _SIGNALS[kind])

    def take_turn(self, record):
        """Where calls overlap, they finish in the simulated order, however busy the machine is."""
        quicker = [("unfinished", i) for i, ms in self.delays.items() if ms < self.delays[record]]
        wait_until(lambda: not any(each in self.shared for each in quicker))


def _main(service, tables, host):
    service(mended=False, store=iter(tables).__next__).main(host)


class RealPlay(ExitStack):
    def __init__(self, broker, service, records, **settings):
        super().__init__()
        self._service, self._records = service, records
        self._topic, self._group = broker.create_topic(TOPICS["orders"]), unique("billing")
        self._settings = {
            "bootstrap_servers": broker.bootstrap,
            "group_id": self._group,
            **settings,
        }
        self._admin = self.enter_context(broker.admin())
        self._producer = self.enter_context(KafkaProducer(bootstrap_servers=broker.bootstrap))
        manager = self.enter_context(_PROCESSES.Manager())
        self._shared, self._tables = manager.dict(), [manager.dict(), manager.dict()]
        self._processes, self._numbers, self._ends, self._delays = {}, count(), {}, {}
        self.callback(self._kill_all)

    def outcome(self, history, overlapping=False):
        if overlapping:
            self._delays = {i: handler_ms(history.seed, i) for i in history.records}
            self._shared.update({("unfinished", i): True for i in history.records})
        else:
            self._delays = dict.fromkeys(history.records, 0)
        self.begin(history.processes)
        for step in history.steps:
            self.take(step)
        self.drain()
        for name in [*self._processes]:
            self._stop(name)
        return self._service(mended=False, store=iter(self._tables).__next__).outcome()

    def begin(self, processes):
        for _ in range(processes):
            self._start()
        self.drain()

    def take(self, step):
        if isinstance(step, Send):
            _, key, value = self._records[step.record]
            self._delays.setdefault(step.record, 0)
            written = self._producer.send(self._topic, value, key).get(60)
            self._ends[written.topic_partition] = written.offset + 1
        elif step == DRAIN:
            self.drain()
        elif isinstance(step, Wait):
            time.sleep(step.ms / 1_000)
        elif step.moment:
            self._shared[step.moment] = step.kind
        elif step.kind == "join":
            self._start()
        else:
            assert step.kind == "leave", step
            self._stop([*self._processes][-1 - step.process % len(self._processes)])

    def drain(self):
        """A stalled process wakes once the others have finished without it."""
        wait_until(self._is_drained)
        if stalled := self._stalled():
            for name in stalled:
                del self._shared["stall", self._processes[name].pid]
                os.kill(self._processes[name].pid, signal.SIGCONT)
            wait_until(self._is_drained)

    def _start(self):
        name = f"process-{next(self._numbers)}"
        host = Host(self._topic, self._settings | {"client_id": name}, self._shared, self._delays)
        arguments = self._service, self._tables, host
        self._processes[name] = _PROCESSES.Process(target=_main, args=arguments)
        self._processes[name].start()

    def _stop(self, name):
        process = self._processes.pop(name)
        process.terminate()
        process.join(60)

    def _kill_all(self):
        for process in self._processes.values():
            process.kill()
            process.join()

    def _stalled(self):
        return {n for n, each in self._processes.items() if ("stall", each.pid) in self._shared}

    def _is_drained(self):
        for name, process in [*self._processes.items()]:
            if not process.is_alive():
                assert process.exitcode == -signal.SIGKILL
                del self._processes[name]
                self._start()
        group = self._admin.describe_groups([self._group])[self._group]
        members = group["members"]
        if {each["client_id"] for each in members} != self._processes.keys() - self._stalled():
            return False
        if group["group_state"] != "Stable" or _assigned(members) < TOPICS["orders"]:
            return False
        committed = self._admin.list_group_offsets(self._group)[self._group]
        return self._ends.items() <= {(p, each.offset) for p, each in committed.items()}


def _assigned(members):
    topics = (t for each in members for t in each["member_assignment"]["assigned_partitions"])
    return sum(len(topic["partitions"]) for topic in topics)
