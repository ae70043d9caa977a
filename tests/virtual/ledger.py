"""What the applications have done with each record, and what must hold of that at every moment.

It knows the logs, the commits and the handlers' calls, and nothing of delivery but the format of
a commit's metadata. A record is known by its serial number, which is also its value.
"""

from collections import Counter, defaultdict

from kafka.structs import TopicPartition

from assignors.delivery import commit_metadata
from simulator import trace
from tests.virtual.flavours import GROUP, TOPIC

OUTPUT, DEAD = "out", "dead"
_UNNOTICED_REMOVALS = ("join timeout", "sync timeout", "rebalance timeout", "replaced")


class Ledger:
    def __init__(self, cluster, delivery, writes_output):
        self.cluster, self.state = cluster, cluster.state
        self.delivery, self.writes_output = delivery, writes_output
        self.records = []
        self.begun, self.finished = Counter(), Counter()
        self.dead = set()
        self.excused = set()
        """No guarantee covers these: they have left the log, or a seek has passed them."""
        self.may_repeat = set()
        """Why a record may have been handled twice, other than that a member went unannounced."""
        self.reordered = False
        """Whether an application has kept records in order by key, and not by partition."""
        self.made_again = False
        """A topic's id is checked beside delivery, so the new one is at first read from the old
        offsets, and then from its start. Nothing is skipped, but the order is lost."""
        self._in_hand = defaultdict(list)
        self._waiting = defaultdict(dict)  # By partition, the records that were never finished.
        self._rewritten = set()
        self._note_commit, self.state.recording.committed = (
            self.state.recording.committed,
            self._commit,
        )

    def fail(self, text):
        """Not by raising, which would pass for the handler's failure."""
        self.state.threads.fail(AssertionError(f"{text}, at {self.cluster.now} s"))

    def name(self, serial):
        record = self.records[serial]
        return f"record {serial} (partition {record.partition}, offset {record.offset})"

    @property
    def removals(self):
        events = self.state.recording.trace.events
        return {e.cause for e in events if isinstance(e, trace.Removed)} - {"leave"}

    @property
    def _keeps_order(self):
        return self.delivery != "at-most-once" and not self.made_again

    # The logs

    def send(self, partition, key):
        serial = len(self.records)
        record = self.cluster.send(TOPIC, b"%d" % serial, b"%d" % key, partition=partition)
        self.records.append(record)
        self._waiting[partition][serial] = None

    def in_log(self, partition):
        log = self.state.brokers.topics.find(TopicPartition(TOPIC, partition))
        return log.read(range(log.start, log.end()), read_committed=True) if log else []

    def excuse(self, partition, offsets):
        for record in self.in_log(partition):
            if record.offset in offsets:
                self.excused.add(serial := int(record.value))
                self._waiting[partition].pop(serial, None)

    def rewrite(self, partition):
        """Its offsets are about to be used again, so a commit's may be those of other records."""
        self._rewritten.add(partition)
        self.may_repeat.add("a log was rewritten")

    # The applications

    def begin(self, application, serials):
        for serial in serials:
            self.begun[serial] += 1
            if self.delivery == "at-most-once" and self.begun[serial] > 1 and not self.may_repeat:
                self.fail(f"{self.name(serial)} was begun twice")
        for lane in set(map(self._lane, serials)):
            others = [each for each in self._in_hand[lane] if each.process.running]
            if application in others and not self.may_repeat:
                self.fail(f"{application.name} has two calls in hand for {lane}")
            elif others and not (self.removals or self.may_repeat):
                self.fail(f"{application.name} and {others[0].name} both work on {lane}")
            self._in_hand[lane].append(application)
        if not application.has_stalled:
            for serial in serials:
                self._require_sole_owner(application, serial)

    def end(self, application, serials):
        for lane in set(map(self._lane, serials)):
            self._in_hand[lane].remove(application)

    def finish(self, serials):
        for serial in serials:
            self._require_order(serial)
            self.finished[serial] += 1
            self._waiting[self.records[serial].partition].pop(serial, None)

    def give_up(self, serial):
        self.dead.add(serial)
        self._waiting[self.records[serial].partition].pop(serial, None)

    def _lane(self, serial):
        return self.records[serial].partition, self.records[serial].key

    def _require_order(self, serial):
        record = self.records[serial]
        if not self._keeps_order or serial not in self._waiting[record.partition]:
            return
        dead = self._dead_letters()
        for earlier in self._waiting[record.partition]:
            if earlier >= serial:
                return
            related = not self.reordered or self.records[earlier].key == record.key
            if related and earlier not in dead and not self._may_be_on_its_way_to_dead(earlier):
                self.fail(f"{self.name(serial)} overtook {self.name(earlier)}")

    def _may_be_on_its_way_to_dead(self, serial):
        return self.writes_output and self.begun[serial] > self.finished[serial]

    def _require_sole_owner(self, application, serial):
        partition = TOPIC, self.records[serial].partition
        for other in self.state.consumers:
            member = other.member
            rightful = self.cluster.now < member.session_ends and not member.ownership.lost
            if other not in application.process.consumers and rightful:
                unnoticed = self.removals.intersection(_UNNOTICED_REMOVALS)
                if partition in member.ownership.owned and not unnoticed:
                    self.fail(f"{application.name} began {self.name(serial)}, of {other.name}")

    # Commits

    def _commit(self, group, offsets):
        self._note_commit(group, offsets)
        if self.delivery == "at-most-once":
            return
        written = self._outputs() if self.writes_output else self.finished
        done = {*written, *self.dead, *self._dead_letters(), *self.excused}
        for (_, partition), (offset, metadata, _) in offsets.items():
            if partition in self._rewritten:
                continue
            (horizon, unfinished), _ = commit_metadata.read(offset, metadata)
            for record in self.in_log(partition):
                passed = record.offset < horizon and record.offset not in unfinished
                if passed and int(record.value) not in done:
                    self.fail(f"a commit passed {self.name(int(record.value))}")

    def _outputs(self):
        return [int(record.value) for record in self.cluster.records(OUTPUT)]

    def _dead_letters(self):
        if not self.writes_output:
            return []
        return [int(record.value) for record in self.cluster.records(DEAD)]

    # The end

    def judge(self, graceful):
        outputs, dead = self._outputs(), [*self.dead, *self._dead_letters()]
        graceful = graceful and not (self.removals or self.may_repeat)
        done = {*(outputs if self.writes_output else self.finished), *dead, *self.excused}
        if graceful or self.delivery != "at-most-once":
            for serial in range(len(self.records)):
                assert serial in done, f"{self.name(serial)} is lost"
        if graceful and self.delivery != "exactly-once":
            for serial, times in Counter([*self.finished.elements(), *dead]).items():
                assert times == 1, f"{self.name(serial)} was handled {times} times"
        if graceful or (self.delivery == "exactly-once" and not self.may_repeat):
            for serial, times in Counter([*outputs, *dead]).items():
                assert times == 1, f"{self.name(serial)} has {times} outputs"
        self._judge_order_of(outputs)
        assert self.cluster.committed(GROUP).keys() >= {
            (TOPIC, record.partition)
            for serial, record in enumerate(self.records)
            if serial not in self.excused
        }

    def _judge_order_of(self, outputs):
        if not self._keeps_order:
            return
        dead, latest = set(self._dead_letters()), {}
        for serial in dict.fromkeys(outputs):
            if serial not in self.excused and serial not in dead:
                before = latest.get(lane := self._lane(serial), -1)
                assert before < serial, f"the output of {self.name(before)} overtook {serial}'s"
                latest[lane] = serial
