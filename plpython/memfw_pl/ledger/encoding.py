"""The exact bytes that are hashed and signed. See docs/formats.md."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

Json = dict[str, Any]
Check = Callable[[Any], object]

VERSION = 1  # of a receipt's and an export's layout; entries have `entry.FORMAT`
MAX_DEPTH = 16
MAX_INTEGER = 2**53 - 1
RECENT = 1024  # entries whose parse and signature are remembered

_encode = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


def canonical(value: object) -> bytes:
    """RFC 8785, which plain sorted JSON equals for the values that `is_plain` admits."""
    return _encode(value).encode()


def is_plain(value: object, depth: int = MAX_DEPTH) -> bool:
    """Whether `value` has only safe integers and ASCII keys, and is not too deep."""
    if isinstance(value, dict):
        return depth > 0 and all(k.isascii() and is_plain(v, depth - 1) for k, v in value.items())
    if isinstance(value, list):
        return depth > 0 and all(is_plain(item, depth - 1) for item in value)
    if isinstance(value, int):
        return abs(value) <= MAX_INTEGER
    return value is None or isinstance(value, str)


def same(left: object, right: object) -> bool:
    """Equality that, unlike Python's, tells `true` from 1."""
    return _encode(left) == _encode(right)


def tagged(name: str, message: bytes) -> bytes:
    return f"memfw {name} v1\n".encode() + message


def commitment(name: str, salt: str, value: object) -> str:
    return hashlib.sha256(tagged(name, bytes.fromhex(salt) + canonical(value))).hexdigest()


def opens(committed: str | None, name: str, salt: object, value: object) -> bool:
    return is_hash(salt) and commitment(name, str(salt), value) == committed


def _matches(pattern: str) -> Callable[[object], bool]:
    match = re.compile(pattern).fullmatch
    return lambda value: isinstance(value, str) and match(value) is not None


is_hash = _matches("[0-9a-f]{64}")
is_signature = _matches("[0-9a-f]{128}")
is_id = _matches("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def of_type(kind: type) -> Check:
    return lambda value: type(value) is kind


def one_of(*choices: object) -> Check:
    return lambda value: any(type(value) is type(c) and value == c for c in choices)


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def fits(value: object, shape: Mapping[str, Check]) -> bool:
    """Whether `value` is an object with exactly the keys of `shape`, each passing its check."""
    return (
        isinstance(value, dict)
        and value.keys() == shape.keys()
        and all(check(value[key]) for key, check in shape.items())
    )
