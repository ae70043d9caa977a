"""The class path, and the host's classes, which are compiled on first use and then kept."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeAlias

from simulator.errors import InputError, quote

ClassPathLike: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
ClassPath: TypeAlias = tuple[str, ...]

HOW_TO_GET_JARS = (
    "In a Maven project, run `mvn compile dependency:build-classpath -Dmdep.outputFile=cp.txt` "
    f'and pass --classpath "target/classes{os.pathsep}$(cat cp.txt)". '
    "With Kafka installed, add --classpath KAFKA_HOME/libs"
)

_SOURCES = Path(__file__).parent
_PARTS = {
    "client": ("Host", "Pipe", "UserClasses", "ClientSide"),
    "broker": ("BrokerSide",),
}
_PACKAGES = {
    "org.apache.kafka.clients.consumer.ConsumerPartitionAssignor": "kafka-clients",
    "org.apache.kafka.coordinator.group.api.": "kafka-group-coordinator-api",
    "org.apache.kafka.coordinator.group.": "kafka-group-coordinator",
    "org.apache.kafka.server.": "kafka-server-common",
    "org.slf4j.": "slf4j-api",
}
_JARS = {"client": "kafka-clients", "broker": "kafka-group-coordinator-api"}
_OLDEST_CLIENTS = (2, 8)


def class_path(given: ClassPathLike) -> ClassPath:
    """Absolute entries. A folder stands for its classes and for the jars in it."""
    parts = [given] if isinstance(given, str | os.PathLike) else given or ()
    entries: list[Path] = []
    for entry in (each.strip() for part in parts for each in os.fspath(part).split(os.pathsep)):
        if not entry:
            continue
        path = Path(entry).expanduser().absolute()
        if path.name in ("*", "*.jar"):
            path = path.parent
        if path.suffix == ".java":
            raise InputError(f"--classpath takes compiled classes: run `javac -d classes {entry}`")
        if not path.exists():
            raise InputError(f"--classpath names {entry}, which does not exist. {HOW_TO_GET_JARS}")
        entries += [path, *sorted(path.glob("*.jar"))] if path.is_dir() else [path]
    return tuple(dict.fromkeys(map(str, entries)))


def tool(name: str) -> str:
    home = os.environ.get("JAVA_HOME")
    found = (home and shutil.which(name, path=Path(home, "bin"))) or shutil.which(name)
    if not found:
        raise InputError(
            f"a Java assignor needs a JDK, and `{name}` is neither on PATH nor in JAVA_HOME: "
            "install one, as with `apt-get install default-jdk-headless` or `brew install openjdk`"
        )
    return found


@lru_cache(maxsize=16)
def refuse_old_clients(classpath: ClassPath) -> None:
    """The first jar that has kafka-clients in it counts, as it does for Java."""
    for jar in filter(zipfile.is_zipfile, classpath):
        properties = zipfile.Path(jar, "kafka/kafka-version.properties")
        if properties.exists():
            version = re.search(r"^version=(([0-9]+)\.([0-9]+)\S*)", properties.read_text(), re.M)
            if version and (int(version[2]), int(version[3])) < _OLDEST_CLIENTS:
                raise InputError(
                    f"kafka-clients {version[1]} is too old: put 2.8 or later on the class path, "
                    f"ahead of {Path(jar).name}"
                )
            return


def missing_jar(jar: str) -> InputError:
    return InputError(f"the class path lacks {jar}. {HOW_TO_GET_JARS}")


def missing_class(name: str) -> InputError:
    name = name.replace("/", ".")
    jars = (jar for package, jar in _PACKAGES.items() if name.startswith(package))
    return missing_jar(next(jars, f"the class {quote(name)}"))


@lru_cache(maxsize=16)
def has_broker_jars(classpath: ClassPath) -> bool:
    return any(Path(entry).match("kafka-group-coordinator-[0-9]*.jar") for entry in classpath)


def compiled_parts() -> list[str]:
    """The folders of those parts of the host that have been compiled."""
    return [str(folder) for part in _PARTS if (folder := _cache() / part).is_dir()]


def compile_part(part: str, classpath: ClassPath) -> None:
    """The host uses only what Kafka's releases share, so any release's jars will do."""
    if (_cache() / part).is_dir():
        return
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        classes = Path(scratch, "classes")
        command = [tool("javac"), "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
        command += ["--release", "11", "-proc:none", "-implicit:none", "-XDstringConcat=inline"]
        command += ["-d", str(classes), *(str(_SOURCES / f"{name}.java") for name in _PARTS[part])]
        done = subprocess.run(
            command, env=environment(classpath), capture_output=True, text=True, errors="replace"
        )
        if "package org.apache.kafka" in done.stderr:
            raise missing_jar(_JARS[part])
        if done.returncode:
            raise InputError(
                "cannot compile the Java host, which needs a JDK 11 or later (17 for a broker's "
                f"jars) and Kafka 2.8 or later:\n{done.stderr[:1_000].strip()}"
            )
        with suppress(OSError):  # Another process was quicker.
            classes.rename(_cache() / part)


def environment(classpath: ClassPath) -> dict[str, str]:
    """A class path in the environment can be longer than one on Windows' command line."""
    return os.environ | {"CLASSPATH": os.pathsep.join([*compiled_parts(), *classpath])}


@cache
def _cache() -> Path:
    sources = b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.java")))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "kafka-assignors" / f"host-{hashlib.sha256(sources).hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot keep the compiled Java host in {folder}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write to"
        ) from None
    return folder
