"""Real logs with lines missing, repeated, out of order or from another story."""

import os
import random
import re
from functools import cache

from simulator.explain.messages import recognise
from tests.explain.support import RECORDINGS, recorded
from tests.fuzz import logs

CASES = int(os.environ.get("DAMAGED_LOGS", 150))


@cache
def known_lines(recording, story):
    texts = recorded(recording)[story].values()
    named = (text.replace(f"{recording.partition('-')[2]}.{story}", "g") for text in texts)
    return [[line for line in text.splitlines() if recognise(line)] for text in named]


def damaged(seed):
    chance, files = random.Random(seed), []
    for _ in range(chance.choice([1, 1, 2])):
        recording = chance.choice(RECORDINGS)
        files += known_lines(recording, chance.choice(sorted(recorded(recording))))
    kept, moved = chance.choice([0.2, 0.7, 0.95]), chance.choice([0, 0.05, 1])

    def damage(line):
        if chance.random() < moved:
            return re.sub(r" \d\d:\d\d:\d\d", f" 12:00:{chance.randrange(60):02}", line, count=1)
        return line

    files = chance.sample(files, chance.randint(1, len(files)))
    texts = ("\n".join(damage(line) for line in each if chance.random() < kept) for each in files)
    return chance.choice("\f\n").join(texts).encode()


def test_any_of_them_has_a_report_a_page_and_a_scenario():
    for seed in range(CASES):
        logs.log(damaged(seed))
