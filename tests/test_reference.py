"""The generated reference pages, against the code that they describe."""

import re
from importlib import import_module

import click
import pytest

from docs import generate
from simulator.cli import COMMANDS, groupsim


@pytest.fixture(scope="module")
def pages():
    return generate.pages()


def test_the_pages_are_current(pages):
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert stale == [], "run `make reference`"


def test_every_public_name_has_an_entry():
    text = "".join(path.read_text() for path in generate.FOLDER.glob("*-api.md"))
    modules = generate.LIBRARY | generate.SIMULATOR
    public = {f"{module}.{name}" for module in modules for name in import_module(module).__all__}
    assert set(re.findall(r"^### `(.+)`$", text, re.MULTILINE)) == public
    for hook in "plan", "member_data", "configuration", "replies", "on_reply":
        assert f"\nAssignor.{hook}(" in text
    assert "`pins_partitions = False`" in text


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_row(name):
    page = (generate.FOLDER / "commands.md").read_text()
    section = page.split(f"## `groupsim {name}`")[1].split("\n## ")[0]
    command = groupsim.get_command(click.Context(groupsim), name)
    options = [max(each.opts, key=len) for each in command.params if isinstance(each, click.Option)]
    assert re.findall(r"^\|`(?:-\w, )?(--[\w-]+)", section, re.MULTILINE) == options
