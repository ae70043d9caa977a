"""Decodes any message or record by the schemas in Kafka's own jars, so no client is trusted."""

import json
import os
import re
import struct
import zipfile
from functools import cache
from io import BytesIO
from types import SimpleNamespace
from uuid import UUID

from tests.support.java import classpath

_NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q"}


@cache
def _schemas():
    texts = {}
    for jar in classpath().split(os.pathsep):
        if re.search(r"kafka-(clients|group-coordinator)-\d", jar):
            with zipfile.ZipFile(jar) as archive:
                for path in archive.namelist():
                    if found := re.fullmatch(r"common/message/(\w+)\.json", path):
                        texts[found[1]] = archive.read(path).decode()
    return texts


@cache
def _schema(name):
    return json.loads(re.sub(r"(?m)^\s*//.*", "", _schemas()[name]))


@cache
def _covers(versions, version):
    if versions in (None, "none"):
        return False
    first, _, last = versions.partition("-")
    if first.endswith("+"):
        return version >= int(first[:-1])
    return int(first) <= version <= int(last or first)


class Reader(BytesIO):
    """Fields keep Kafka's names, such as `MemberId`. Tagged fields are skipped."""

    def number(self, kind):
        layout = ">" + _NUMBERS[kind]
        return struct.unpack(layout, self.read(struct.calcsize(layout)))[0]

    def message(self, name, version, *, after_header=False):
        self._schema, self._version = _schema(name), version
        self._flexible = _covers(self._schema["flexibleVersions"], version)
        if after_header:
            self._skip_tags()
        return self._struct(self._schema["fields"])

    def _varint(self):
        value = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def _skip_tags(self):
        for _ in range(self._varint() if self._flexible else 0):
            self._varint()
            self.read(self._varint())

    def _length(self, kind):
        return self._varint() - 1 if self._flexible else self.number(kind)

    def _struct(self, fields):
        values = {}
        for field in fields:
            tagged = _covers(field.get("taggedVersions"), self._version)
            present = _covers(field["versions"], self._version) and not tagged
            values[field["name"]] = self._value(field, field["type"]) if present else None
        self._skip_tags()
        return SimpleNamespace(**values)

    def _value(self, field, kind):
        if kind in _NUMBERS:
            return self.number(kind)
        if kind == "uuid":
            return UUID(bytes=self.read(16))
        if kind == "string":
            return None if (size := self._length("int16")) < 0 else self.read(size).decode()
        if kind == "bytes":
            return None if (size := self._length("int32")) < 0 else self.read(size)
        if kind.startswith("[]"):
            size = self._length("int32")
            return None if size < 0 else [self._value(field, kind[2:]) for _ in range(size)]
        nullable = kind == field["type"] and _covers(field.get("nullableVersions"), self._version)
        if nullable and self.number("int8") < 0:
            return None
        common = {each["name"]: each for each in self._schema.get("commonStructs", ())}
        return self._struct(common.get(kind, field)["fields"])


def decode_request(api, frame):
    reader = Reader(frame[2:])
    version, _ = reader.number("int16"), reader.number("int32")
    reader.read(max(reader.number("int16"), 0))
    return reader.message(f"{api}Request", version, after_header=True)


def decode_response(api, version, frame):
    return Reader(frame[4:]).message(f"{api}Response", version, after_header=True)


def decode_versioned(name, data):
    """A subscription, an assignment or a coordinator's record: its version comes first."""
    reader = Reader(data)
    return reader.message(name, reader.number("int16"))
