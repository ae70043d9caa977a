"""Runs the examples in the README and the manual, each page top to bottom in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from kafka import KafkaProducer

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/results/*.md")]
PAGES.sort()
BLOCK = re.compile(r"^```(python|yaml|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w-]+\.\w+)\n")
FAILING = re.compile(r"FAIL\b|BROKEN\b|\S+: broken\b")
DOCS_BROKER = "localhost:9092"
DOCS_RECORD = "{'id': 7, 'amount': 20}"


def pages_with_examples():
    for page in PAGES:
        if blocks := BLOCK.findall(page.read_text()):
            needs_broker = any(DOCS_BROKER in text for _, text in blocks)
            marks = [pytest.mark.java] if needs_broker else []
            yield pytest.param(blocks, marks=marks, id=str(page.relative_to(ROOT)))


@pytest.fixture(scope="session")
def docs_broker(default_broker):
    """With records in the topics that the pages read, so that their handlers run."""
    with KafkaProducer(bootstrap_servers=default_broker.bootstrap) as producer:
        for topic in ("orders", "payments"):
            default_broker.create_topic(6, name=topic)
            producer.send(topic, DOCS_RECORD.replace("'", '"').encode(), b"7").get(60)
    return default_broker


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "COLUMNS": "100"}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )


def check_console(text, folder):
    """A command must exit with 0, unless the page shows a verdict that fails."""
    for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        if "--seed" not in command:  # Or each run would search other cases.
            command = command.replace("groupsim check ", "groupsim check --seed 0 ")
        done = shell(command, folder)
        printed = " ".join((done.stdout + done.stderr).split())
        expected = int(any(FAILING.match(line) for line in shown))
        assert done.returncode == expected, f"{command}: {printed}"
        assert "Traceback (most recent call last)" not in printed
        for piece in " ... ".join(shown).split("..."):
            assert " ".join(piece.split()) in printed, f"{command}:\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("blocks", list(pages_with_examples()))
def test_examples_run(blocks, tmp_path, request):
    program = []
    for language, text in blocks:
        if DOCS_BROKER in text:
            text = text.replace(DOCS_BROKER, request.getfixturevalue("docs_broker").bootstrap)
        named = FILE_NAME.match(text)
        file = tmp_path / (named[1] if named else "example.yaml")
        if named or language == "yaml":
            file.write_text(text)
        if language == "python":
            program.append(text)
        elif language == "yaml":
            command = f"$ groupsim run {file.name}\n"
            if not any(command in other for _, other in blocks):
                check_console(command + "PASS", tmp_path)
        else:
            check_console(text, tmp_path)
    if program:
        (tmp_path / "page.py").write_text("\n".join(program))
        done = shell("python page.py", tmp_path)
        assert done.returncode == 0, done.stderr
        assert DOCS_RECORD in done.stdout or "print(record.value)" not in "".join(program)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\(((?!https?:)[^)#\s]*)#([^)]+)\)", page.read_text()):
        linked = page.parent / target if target else page
        headings = re.findall(r"^#+ (.+)", linked.read_text().lower(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
