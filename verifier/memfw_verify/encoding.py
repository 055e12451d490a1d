"""Strict JSON in, canonical JSON out. Whatever is refused raises ValueError."""

import json
from base64 import b64decode, b64encode
from typing import Any, NoReturn

Object = dict[str, Any]

MAX_DOCUMENT = 16 * 1024 * 1024  # an export's line, or a receipt
MAX_DEPTH = 16
MAX_INTEGER = 2**53 - 1


def _unique(pairs: list[tuple[str, Any]]) -> Object:
    value = dict(pairs)
    if len(value) != len(pairs):
        raise ValueError("duplicate key")
    return value


def _integer(digits: str) -> int | float:
    """Long integers are slow to convert. A float in their place fails whichever check reads it."""
    return int(digits) if len(digits) <= 20 else float("inf")


def _refuse(_: str) -> NoReturn:
    raise ValueError("NaN or Infinity")


_plain_decoder = json.JSONDecoder()
_decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_int=_integer, parse_constant=_refuse)

# With ASCII keys and no floats these are the bytes of RFC 8785, at the speed of C.
_encoder = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, sort_keys=True, separators=(",", ":")
)


def parse(data: bytes) -> Any:
    """Read UTF-8 JSON in any layout. Error messages never quote the input."""
    if len(data) > MAX_DOCUMENT:
        raise ValueError("longer than 16 MiB")
    try:
        return _decoder.decode(data.decode())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8") from None
    except json.JSONDecodeError:
        raise ValueError("not JSON") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None


def parse_canonical(text: str) -> Any:
    """Read JSON that must be canonical. The round trip refuses all that `parse` looks for."""
    try:
        value, _ = _plain_decoder.raw_decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if canonical(value) != text.encode():
        raise ValueError("not canonical")
    return value


def canonical(value: Any) -> bytes:
    """The RFC 8785 bytes of a parsed value, which must lie in the format's subset of JSON."""
    _check_subset([value], 0)
    return _encoder.encode(value).encode()  # a lone surrogate raises here


def _check_subset(values: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    for value in values:
        kind = type(value)
        if kind is str or value is None:
            continue
        if kind is dict:
            if not "".join(value).isascii():
                raise ValueError("a key is not ASCII")
            _check_subset(value.values(), depth + 1)
        elif kind is list:
            _check_subset(value, depth + 1)
        elif kind is float or (kind is int and abs(value) > MAX_INTEGER):
            raise ValueError("a number is not an integer in range")


def from_base64(text: str) -> bytes:
    # Base64 has spare bits, and only the form that leaves them zero counts.
    if b64encode(data := b64decode(text)).decode() != text:
        raise ValueError("not standard base64")
    return data


def same(value: Any, expected: Any) -> bool:
    """JSON equality. Python's own takes true and 1.0 for 1."""
    return bool(value == expected) and _same_types(value, expected)


def _same_types(value: Any, expected: Any) -> bool:
    if type(value) is dict:
        for key, item in value.items():
            # Only a string equals a string.
            if type(item) is not str and not _same_types(item, expected[key]):
                return False
        return True
    if type(value) is list:
        return all(map(_same_types, value, expected))
    return type(value) is type(expected)
