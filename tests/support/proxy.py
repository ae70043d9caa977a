"""A network between clients and plaintext brokers, which a test can make slow or faulty.

Only clients that are given `proxy.bootstrap` go through it, so it can stand before a shared broker.
It runs in a process of its own, so that the clients' Python does not hold it up.
"""

import math
import pickle
import subprocess
import sys
import threading
from collections import Counter

from tests.support import relay


class Proxy:
    """`with Proxy(broker) as proxy:`. An API is named as in Kafka's protocol: "OffsetCommit".

    A broker has carried out a request whose reply is spoiled. An API has one fault at a time.
    With `bootstrap_apart`, the brokers advertise other addresses than `bootstrap`, as they do
    behind a balancer. `move_brokers` needs that.
    """

    def __init__(self, broker, delay=0, bootstrap_apart=True):
        command = [sys.executable, "-P", relay.__file__, broker.bootstrap, str(bootstrap_apart)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._calling = threading.Lock()
        self.bootstrap = self._call("bootstrap")
        self.delay(delay)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.__exit__(*exception)

    def delay(self, seconds):
        """Each way, so a round trip takes twice as long. Throughput has no cap."""
        self._call("delay", seconds)

    def delay_replies(self, api, seconds, times=math.inf):
        """Later replies on the same connection wait behind them, as they do on a broker."""
        self._call("spoil", api, times=times, seconds=seconds)

    def fail_replies(self, api, error, times=1):
        """Put `error`, a code or a class of `kafka.errors`, in each of their error fields."""
        self.edit_replies(api, times, error_code=getattr(error, "errno", error))

    def edit_replies(self, api, times=1, **fields):
        """Set these fields wherever the replies have them, such as `throttle_time_ms=500`."""
        self._call("spoil", api, times=times, fields=fields)

    def lose_replies(self, api, times=1):
        """Their connections stay open, and carry nothing more."""
        self._call("spoil", api, times=times, lost=True)

    def hang_up_on(self, api, times=1):
        """Close the connection in place of the reply."""
        self._call("spoil", api, times=times, hang_up=True)

    def forget_idle(self, seconds):
        """Like a firewall: a connection that was idle so long carries nothing more, in silence.

        TCP keep-alives do not count as use.
        """
        self._call("forget_idle", seconds)

    def freeze(self, *addresses):
        """Hold all traffic of the brokers with these real addresses, or of all, until `thaw`."""
        self._call("freeze", addresses or None)

    def thaw(self):
        self._call("freeze", [])

    def accept_and_close(self):
        """Like a balancer with no broker behind it, until `heal`."""
        self._call("accept_and_close")

    def sever(self):
        """Close every connection that is open now."""
        self._call("sever")

    def move_brokers(self):
        """Give every broker a new address. `bootstrap` stays good."""
        self._call("move")

    def switch_to(self, broker):
        """Lead the same addresses to another cluster of as many brokers."""
        self._call("move", broker.bootstrap)

    def heal(self):
        """End every delay and fault. Connections that were forgotten stay so."""
        self._call("heal")

    def requests(self, address=None):
        """A `Counter` of the requests so far by API, to all brokers or to one real address."""
        counts = Counter()
        for (api, _, to), count in self._call("counts").items():
            if address in (None, to):
                counts[api] += count
        return counts

    def versions(self, api):
        return {version for name, version, _ in self._call("counts") if name == api}

    def connections(self):
        """How many were accepted so far."""
        return self._call("connections")

    def _call(self, method, *arguments, **options):
        with self._calling:
            pickle.dump((method, arguments, options), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
