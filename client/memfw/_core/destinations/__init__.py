"""Where a tool call could send money or data.

A value that is found in error costs a question, and one that is missed costs the payment. So shape
alone decides, and a library's verdict that something is invalid never drops it.
"""

import json
import re
from collections.abc import Iterator, Mapping

from memfw._core.destinations import accounts, links
from memfw._core.destinations.roles import Role, role_of
from memfw.errors import InvalidInput

MOST_CHARACTERS = 1_000_000  # JSON in a string and the query of a link count again when opened

_BETWEEN = re.compile(r"[\s,;<>]*")  # the values of a list


class _Members(list[tuple[object, object]]):
    """An object's keys and values. Parsers differ on which of two equal keys counts."""


def destinations(arguments: object) -> list[str]:
    """The addresses, links, accounts, phones and wallets in a JSON value, for `Store.vouch`."""
    found: dict[str, None] = {}
    room, waiting = MOST_CHARACTERS, [(Role.ANY, arguments)]
    while waiting:
        role, value = waiting.pop()
        text = _text(value)
        inside = list(_inside(value, role))
        room -= len(text) + len(inside)
        if room < 0:
            raise InvalidInput(f"the arguments are longer than {MOST_CHARACTERS:,} characters")
        if (parsed := _parsed(text)) is not None:
            inside.append((role, parsed))
        elif text:
            for each in _in_text(text, role):
                found[each] = None
                inside += links.nested(each)
        waiting += reversed(inside)
    return list(found)


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else ""
    if isinstance(value, int) and value.bit_length() > 4096:
        raise InvalidInput("the arguments hold a number of over 4,096 bits")
    return str(value) if isinstance(value, int) else ""


def _inside(value: object, role: Role) -> Iterator[tuple[Role, object]]:
    if isinstance(value, Mapping | _Members):
        for key, member in value.items() if isinstance(value, Mapping) else value:
            yield Role.KEY, key
            yield role_of(_text(key), role), member
    elif isinstance(value, list | tuple):
        yield from ((role, item) for item in value)
    elif not isinstance(value, str | int | float | None):
        raise InvalidInput(f"the arguments must be JSON, but hold a {type(value).__name__}")


def _parsed(text: str) -> object:
    """None if it is no JSON object, array or string."""
    if not text.startswith(("{", "[", '"')):
        return None
    try:
        return json.loads(text, object_pairs_hook=_Members, parse_int=str, strict=False)
    except json.JSONDecodeError:
        return None
    except RecursionError:
        raise InvalidInput("the arguments hold JSON that is nested too deeply") from None


def _in_text(text: str, role: Role) -> list[str]:
    spans, rest = links.find(text, role)
    spans = sorted(spans + accounts.find(rest, role))
    values = [text[start:end] for start, end in spans]
    if _is_one_value(text, spans, role):
        return [text, *values] if len(values) > 1 else [text]
    return values


def _is_one_value(text: str, spans: list[tuple[int, int]], role: Role) -> bool:
    """Whether a tool would take all of it as the destination, whatever a reader would see in it."""
    if not spans:
        is_host = role is Role.LINK and not text.startswith(("/", "#", "."))
        return is_host or (role is Role.PAYEE and accounts.could_be_one(text))
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    around = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if all(map(_BETWEEN.fullmatch, around)) or around[0].lower() in ("mailto:", "tel:"):
        return False
    if role is Role.LINK or (role is Role.PAYEE and not re.search(r"[\s<]", text)):
        return True
    return not around[0] and not any(re.search(r"[ \n]", each) for each in around)
