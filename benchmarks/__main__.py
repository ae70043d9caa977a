"""Runs every benchmark, or those named, one after another."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGES = HERE / "results"
NAMES = sorted(path.stem for path in HERE.glob("[a-z]*.py") if path.stem != "harness")
TABLE = re.compile(r"^(### .+)\n\n(?:\|.*\n)+", re.MULTILINE)


def run(name: str, full: bool) -> tuple[bool, str]:
    """Whether the benchmark ran to its end, and what it printed."""
    print(f"\n## {name}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", *["--full"] * full]
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return child.returncode == 0, "".join(lines)


def write_tables(printed: str) -> None:
    """Replace each table in the result pages by the new one with the same title."""
    fresh = {table[1]: table[0] for table in TABLE.finditer(printed)}
    placed = set()
    for page in PAGES.glob("*.md"):
        text = page.read_text()
        placed.update(TABLE.findall(text))
        page.write_text(TABLE.sub(lambda old: fresh.get(old[1], old[0]), text))
    for title in fresh.keys() - placed:
        print(f"no page in {PAGES} has the heading {title!r}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--full", action="store_true", help="add the large and slow cases")
    parser.add_argument("--write", action="store_true", help="put the tables in results/")
    options = parser.parse_args()
    if unknown := set(options.names).difference(NAMES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    failed = []
    for name in options.names or NAMES:
        finished, printed = run(name, options.full)
        if not finished:
            failed.append(name)
        elif options.write:
            write_tables(printed)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
