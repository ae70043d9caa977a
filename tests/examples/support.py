"""Runs an example as a user does, in a process of its own."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.waiting import wait_until


class Program:
    """`python ARGUMENTS`, in a process group of its own. It ends with the rig."""

    def __init__(self, rig, log, *arguments, folder=None, environment=None):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=folder or log.parent,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        rig.callback(self.process.wait)
        rig.callback(self.signal_all, signal.SIGKILL)

    def output(self):
        return self._log.read_text()

    def wait(self, condition):
        def met():
            has_ended = self.process.poll() is not None
            value = condition()
            assert value or not has_ended, self.output()
            return value

        return wait_until(met, explain=self.output)

    def wait_for(self, text, times=1):
        self.wait(lambda: self.output().count(text) >= times)

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def status(self):
        self.wait(lambda: self.process.poll() is not None)
        return self.process.returncode

    def terminate(self):
        self.process.terminate()
        return self.status()
