"""OAUTHBEARER tokens from where librdkafka gets them: `oauth_cb`, OIDC, or an unsecured JWT."""

import base64
import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from assignors.network.librdkafka_properties import Properties
from assignors.network.librdkafka_tls import trusting

log = logging.getLogger(__name__)

_RENEWED_AFTER = 0.8
"""The share of a token's life after which librdkafka renews it."""
_OIDC_TIMEOUT_S = 20
_UNSECURED_NAMES = ("principal", "principalClaimName", "scope", "scopeClaimName", "lifeSeconds")


class Token(NamedTuple):
    value: str
    expires_at: float
    """Seconds since the epoch."""
    extensions: Mapping[str, str]


class TokenProvider(AbstractTokenProvider):
    """Gives every connection the same token until it is due for renewal."""

    def __init__(self, fetch: Callable[[], Token], clock: Callable[[], float] = time.time) -> None:
        self._fetch, self._clock = fetch, clock
        self._lock = threading.Lock()
        self._current = Token("", 0, {})
        self._renew_at = 0.0

    def token(self) -> str:
        with self._lock:
            if (now := self._clock()) >= self._renew_at:
                self._renew(now)
            return self._current.value

    def extensions(self) -> Mapping[str, str]:
        return self._current.extensions

    def _renew(self, now: float) -> None:
        try:
            self._current = self._fetch()
        except Exception as error:  # From the user's callback, or their identity provider.
            if now >= self._current.expires_at:
                # The next attempt to connect asks again.
                raise KafkaConnectionError(f"got no OAUTHBEARER token: {error!r}") from error
            log.warning("Could not renew the OAUTHBEARER token, which is still valid: %r", error)
        else:
            self._renew_at = now + _RENEWED_AFTER * (self._current.expires_at - now)


def token_provider(properties: Properties) -> TokenProvider:
    if properties.value("oauth_cb") is not None:
        return TokenProvider(_from_callback(properties))
    if properties.choice("sasl.oauthbearer.method", ("default", "oidc")) == "oidc":
        return TokenProvider(_from_oidc(properties))
    if properties.flag("enable.sasl.oauthbearer.unsecure.jwt", False):
        return TokenProvider(_unsecured(properties))
    raise ValueError("sasl.mechanism OAUTHBEARER needs oauth_cb, or sasl.oauthbearer.method=oidc")


def _from_callback(properties: Properties) -> Callable[[], Token]:
    callback = properties.value("oauth_cb")
    argument = properties.text("sasl.oauthbearer.config") or None
    if not callable(callback):
        raise ValueError("oauth_cb must be a function")

    def fetch() -> Token:
        match callback(argument):
            case (str(value), int() | float() as expiry, *rest) if len(rest) <= 2:
                return Token(value, expiry, rest[1] if len(rest) == 2 else {})
        raise TypeError("oauth_cb must return (token, expiry_time[, principal, extensions])")

    return fetch


def _pairs(properties: Properties, name: str, separator: str | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in properties.text(name).split(separator) if pair]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(f"{name} must be pairs of name=value")
    return {key.strip(): value for key, _, value in pairs}


def _from_oidc(properties: Properties) -> Callable[[], Token]:
    from urllib.parse import urlencode
    from urllib.request import Request, urlopen

    properties.choice("sasl.oauthbearer.grant.type", ("client_credentials",))
    properties.choice("sasl.oauthbearer.metadata.authentication.type", ("none",))
    needed = [f"sasl.oauthbearer.{n}" for n in ("client.id", "client.secret", "token.endpoint.url")]
    client, secret, url = given = [properties.text(name) for name in needed]
    if not all(given):
        raise ValueError(f"sasl.oauthbearer.method=oidc needs {needed[given.index('')]}")
    if not url.lower().startswith(("https://", "http://")):
        raise ValueError(f"{needed[2]} must start with https:// or http://")
    form = {"grant_type": "client_credentials"}
    if scope := properties.text("sasl.oauthbearer.scope"):
        form["scope"] = scope
    extensions = _pairs(properties, "sasl.oauthbearer.extensions", ",")
    context = trusting(properties, "https")
    # Neither of these is sent: the broker reads the subject from the token itself.
    properties.value("sasl.oauthbearer.sub.claim.name")
    properties.value("sasl.oauthbearer.config")
    properties.refuse_unread("sasl.oauthbearer.", "https.")
    login = base64.b64encode(f"{client}:{secret}".encode()).decode()

    def fetch() -> Token:
        request = Request(url, urlencode(form).encode(), {"Accept": "application/json"})
        request.add_unredirected_header("Authorization", f"Basic {login}")
        with urlopen(request, timeout=_OIDC_TIMEOUT_S, context=context) as response:
            value = json.load(response)["access_token"]
        claims = json.loads(base64.urlsafe_b64decode(value.split(".")[1] + "=="))
        return Token(value, claims["exp"], extensions)

    return fetch


def _unsecured(properties: Properties) -> Callable[[], Token]:
    given = _pairs(properties, "sasl.oauthbearer.config", None)
    extensions = {
        name.removeprefix("extension_"): value
        for name, value in given.items()
        if name.startswith("extension_")
    }
    known = len(extensions) + sum(name in given for name in _UNSECURED_NAMES)
    life = given.get("lifeSeconds", "3600")
    if known < len(given) or "principal" not in given or not life.isdecimal():
        raise ValueError(
            "sasl.oauthbearer.config needs principal=NAME, and takes only "
            f"{', '.join(_UNSECURED_NAMES)} and extension_NAME"
        )
    claims: dict[str, object] = {given.get("principalClaimName", "sub"): given["principal"]}
    if "scope" in given:
        claims[given.get("scopeClaimName", "scope")] = given["scope"].split(",")

    def fetch() -> Token:
        now = time.time()
        parts = [{"alg": "none"}, claims | {"iat": now, "exp": now + int(life)}]
        encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
        value = "".join(f"{part.decode().rstrip('=')}." for part in encoded)
        return Token(value, now + int(life), extensions)

    return fetch
