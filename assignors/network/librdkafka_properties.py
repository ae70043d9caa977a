"""librdkafka's property dictionary, read so that no security property goes unnoticed."""

from collections.abc import Mapping, Sequence
from typing import Any

_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "max.in.flight.requests.per.connection": "max.in.flight",
    "message.send.max.retries": "retries",
    "request.required.acks": "acks",
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}
_GLOBAL_PREFIXES = ("topic.blacklist", "topic.metadata.")


def without_topic_prefixes(config: Mapping[str, Any]) -> dict[str, Any]:
    """librdkafka takes a topic property with or without `topic.`, and the later one wins."""
    named = [*config.get("default.topic.config", {}).items(), *config.items()]
    return {
        name if name.startswith(_GLOBAL_PREFIXES) else name.removeprefix("topic."): value
        for name, value in named
        if name != "default.topic.config"
    }


class Properties:
    """Remembers which properties were asked for. Errors name a property, never its value."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        # As in librdkafka, the later of two aliases wins.
        values = {_ALIASES.get(name, name): value for name, value in config.items()}
        self._values = {name: value for name, value in values.items() if value not in (None, "")}
        self._asked: set[str] = set()

    def value(self, name: str) -> Any:
        self._asked.add(name)
        return self._values.get(name)

    def text(self, name: str, default: str = "") -> str:
        value = self.value(name)
        if value is None:
            return default
        return value.decode() if isinstance(value, bytes) else str(value)

    def number(self, name: str, default: int) -> int:
        text = self.text(name, str(default)).strip()
        if not text.removeprefix("-").isdecimal():
            raise ValueError(f"{name} must be a whole number")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        text = self.text(name, str(default)).lower()
        if text not in ("true", "t", "1", "false", "f", "0"):
            raise ValueError(f"{name} must be true or false")
        return text in ("true", "t", "1")

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """One of `choices`, in any letter case. The first is the default."""
        text = self.text(name, choices[0]).casefold()
        for choice in choices:
            if choice.casefold() == text:
                return choice
        raise ValueError(f"{name} must be one of {', '.join(choices)}")

    def refuse_unread(self, *prefixes: str) -> None:
        unread = sorted(n for n in self._values.keys() - self._asked if n.startswith(prefixes))
        if unread:
            raise ValueError(
                f"cannot honour {', '.join(unread)}: this connection is made by kafka-python, "
                "which has no such setting"
            )
