"""What is worked out from a memory's content."""

import hashlib
import re

from memfw_pl.ledger.encoding import Json, canonical, tagged

NAMES = ("source", "namespace", "session", "key")

# At most two words, where a long run of other scripts counts as more.
_PLAIN_NAME = re.compile(r"[!-~]+(?: [!-~]+)?|\S{1,16}")


def fingerprint(content: Json) -> bytes:
    """Equal for writes that are equal in every argument. Guessable, so erased with the text."""
    return hashlib.sha256(tagged("fingerprint", canonical(content | {"filed": None}))).digest()


def origin(content: Json) -> Json:
    """What an application may know of a memory that it may not read: no name that is prose."""
    prose = [n for n in NAMES if content[n] and not _PLAIN_NAME.fullmatch(content[n])]
    told = {name: content[name] for name in (*NAMES, "trust", "at", "derived_from", "filed")}
    return told | dict.fromkeys(prose)
