"""Reads the headers of a confluent-kafka `Message` without crashing the process."""

import gc
import operator
from typing import Any


def headers_of(message: Any) -> list[tuple[str, Any]]:
    """A name that is not UTF-8 becomes U+FFFD, in the message too.

    For such a name `headers()` sets an exception and also returns, and keeps, a pair with a hole.
    """
    try:
        return operator.call(message.headers) or []  # A direct call may miss the exception.
    except (SystemError, UnicodeDecodeError):
        whole = [
            pair if len(gc.get_referents(pair)) == 2 else ("\ufffd", pair[1])
            for pair in message.headers()
        ]
        message.set_headers(whole)
        return whole
