"""Fuzz our parsers with atheris: `make fuzz`, or `python -m tests.fuzz [--seconds N] [TARGET]`.

Inputs that were found stay under .fuzz/, where the next run goes on from them. Turn a crash into a
case in the parser's own tests.
"""

import argparse
import logging
import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["assignors", "simulator"]):
    from tests.fuzz.targets import TARGETS


def fuzz(name, seconds):
    logging.disable(logging.WARNING)
    target, seeds = TARGETS[name]
    corpus = Path(".fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = f"-max_total_time={seconds} -max_len=4096 -rss_limit_mb=1024 -timeout=120"
    options = [*limits.split(), f"-artifact_prefix={corpus}-", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *options], atheris.instrument_func(target))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=TARGETS, help="by default, each in turn")
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    if options.target:
        fuzz(options.target, options.seconds)
    else:  # libFuzzer ends its process, so each target gets its own.
        command = [sys.executable, "-m", "tests.fuzz", f"--seconds={options.seconds}"]
        failed = [name for name in TARGETS if subprocess.call([*command, name])]
        sys.exit(f"crashed: {', '.join(failed)}" if failed else 0)


main()
