"""What all commands share: lazy loading, clean endings and safe output."""

import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from simulator.cli import COMMANDS
from simulator.common.files import write_file
from simulator.errors import InputError
from simulator.report.terminal import safe
from tests.real_groups.support import everything, invoke

GROUPSIM = [sys.executable, "-m", "simulator"]


@pytest.fixture
def paste(tmp_path):
    (tmp_path / "paste.txt").write_text(everything().replace("web", "网站"))
    return tmp_path / "paste.txt"


def test_help_lists_every_command_and_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *GROUPSIM[1:], "--help"],
        capture_output=True,
        text=True,
    )
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"kafka", "pydantic", "rich", "yaml", "networkx", "hypothesis", "jinja2"}


def test_a_misspelt_command():
    done = invoke("improt")
    assert (done.exit_code, "did you mean 'import'?" in done.stderr) == (2, True)


def test_ctrl_c(monkeypatch):
    def interrupt(**inputs):
        raise KeyboardInterrupt

    monkeypatch.setattr("simulator.cli.import_.read_snapshot", interrupt)
    done = invoke("import")
    assert (done.exit_code, done.output) == (130, "interrupted\n")


@pytest.mark.parametrize("command", ["import", "audit", "--help"])
def test_a_closed_pipe(command, paste):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*GROUPSIM, command, paste], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 141
    assert all(line.startswith(b"note: ") for line in done.stderr.splitlines())


def test_progress_shows_on_a_terminal_that_only_knows_ascii(paste):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    shown = b""
    with subprocess.Popen(
        [*GROUPSIM, "audit", paste], stdout=terminal, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert (process.returncode, b"Reading" in shown, b"imbalance" in shown) == (0, True, True)


def test_text_stays_text():
    assert safe("a\x1b[2J\n\u202e é 网") == "a\\x1b[2J\\n\\u202e é 网"


def test_writing_keeps_the_mode_and_the_link(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to(file)
    write_file(link, "new")
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o600,
        True,
    )


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(failure, tmp_path, monkeypatch):
    def fail(descriptor):
        raise failure

    file = tmp_path / "file"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_file(file, "new")
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])


def test_unwritable_paths(tmp_path, paste):
    for path in (tmp_path, tmp_path / "no" / "folder"):
        done = invoke("import", paste, "-o", path)
        assert (done.exit_code, f"error: cannot write {path}" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "run input.py --html",
        "run second-member --assignor input.py:Mine --html",
        "run second-member --partitioner input.py:Mine --html",
        "compare input.py --html",
        "compare second-member --assignor input.py:Mine --html",
        "check input.py:Mine(slots=3) --save",
        "import input.py -o",
        "audit input.py --html",
        "audit --command-config input.py --html",
    ],
)
def test_an_output_is_checked_first_and_never_replaces_an_input(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input.py").write_text("precious")
    for path, cause in (tmp_path / "input.py", "also an input"), ("no/file", "no folder"):
        done = invoke(*line.split(), path)
        assert (done.exit_code, cause in done.stderr) == (2, True)
    assert (tmp_path / "input.py").read_text() == "precious"


@pytest.mark.parametrize(
    ("line", "status"),
    [("audit paste.txt >&-", 0), ("audit <&-", 2), ("import paste.txt 2</dev/null", 2)],
)
def test_a_stream_that_is_closed_or_cannot_be_written(line, status, paste):
    command = f"{shlex.join(GROUPSIM)} {line}"
    done = subprocess.run(command, shell=True, cwd=paste.parent, capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)


@pytest.mark.parametrize("command", ["run", "compare", "check"])
@pytest.mark.parametrize("limit", ["nan", "inf", "0", "-1", "2d", "soon"])
def test_a_time_limit_that_is_none(command, limit):
    done = invoke(command, "anything", "--time-limit", limit)
    assert (done.exit_code, "'--time-limit'" in done.stderr) == (2, True)


@pytest.mark.parametrize("limit", ["90", "90.5", "1m30s"])
def test_a_time_limit_is_seconds_or_a_duration(limit):
    assert invoke("run", "second-member", "--time-limit", limit).exit_code == 0
