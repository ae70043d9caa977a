"""The names and values in a client properties file, as the file's own tool reads them.

Java and librdkafka's tools share the form `name=value`, but a backslash starts an escape only for
Java, and only Java fills in `${provider:path:key}`.
"""

import os
import re
from pathlib import Path

import javaproperties

from simulator import limits
from simulator.common.files import read_text
from simulator.errors import InputError, quote

_ONLY_LIBRDKAFKA = re.compile(
    r"^[ \t]*(?:sasl\.(?:username|password|mechanisms|oauthbearer\.(?:client\.secret|config))"
    r"|ssl\.(?:ca|key|certificate)\.(?:location|pem))[ \t]*=",
    re.MULTILINE,
)
_ONLY_JAVA = re.compile(r"^[ \t]*(?:sasl\.jaas\.config|config\.providers)\b", re.MULTILINE)
_SECURITY = ("security.", "sasl.", "ssl.", "https.", "enable.ssl.", "enable.sasl.")
_VARIABLE = re.compile(r"\$\{([^:{}]*+):(?:([^:{}]*+):)?([^{}]*+)\}")
_PROVIDERS = "org.apache.kafka.common.config.provider."


def security_properties(text: str) -> dict[str, str]:
    """Those that concern TLS and logins."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    for_librdkafka = _ONLY_LIBRDKAFKA.search(text) and not _ONLY_JAVA.search(text)
    written = _as_librdkafka(text) if for_librdkafka else _as_java(text)
    return {
        name: _VARIABLE.sub(lambda variable: _provided(variable, written), value).strip()
        for name, value in written.items()
        if name.startswith(_SECURITY)
    }


def _as_librdkafka(text: str) -> dict[str, str]:
    """As `kcat -F` does, which knows only the escapes that Java's tools write for `:` and `=`."""
    properties = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = line.replace(r"\:", ":").replace(r"\=", "=").partition("=")
        if not equals:
            raise InputError(f"line {number} is not name=value: start a comment with #")
        name = name.strip()
        # PEM has several lines and no backslash, and this is the one way to write it here.
        properties[name] = value.replace(r"\n", "\n") if name.endswith(".pem") else value
    return properties


def _as_java(text: str) -> dict[str, str]:
    try:
        return javaproperties.loads(text)
    except javaproperties.InvalidUEscapeError:
        raise InputError(
            r"a backslash before u must start an escape: write \\ for a backslash"
        ) from None


def _provided(variable: re.Match[str], written: dict[str, str]) -> str:
    """What one of Kafka's own config providers gives for a variable."""
    provider, path, key = variable[1], variable[2] or "", variable[3]
    if provider not in _items(written.get("config.providers", "")):
        return variable[0]
    prefix = f"config.providers.{provider}"
    kind = written.get(f"{prefix}.class", "").strip().removeprefix(_PROVIDERS)
    if kind == "EnvVarConfigProvider":
        if key not in os.environ:
            raise InputError(f"{variable[0]} needs the environment variable {key}: set it")
        return os.environ[key]
    if kind == "DirectoryConfigProvider":
        return read_text(Path(path, key), limits.CONFIG_BYTES)
    if kind == "FileConfigProvider":
        values = _as_java(read_text(Path(path), limits.CONFIG_BYTES))
        if key not in values:
            raise InputError(f"{variable[0]}: that file has no {quote(key)}")
        return values[key]
    raise InputError(
        f"cannot fill in {variable[0]}: {prefix}.class is {quote(kind)}, and only Kafka's own "
        "EnvVarConfigProvider, FileConfigProvider and DirectoryConfigProvider can be followed"
    )


def _items(listed: str) -> list[str]:
    return [item.strip() for item in listed.split(",") if item.strip()]
