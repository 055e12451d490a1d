"""Checking a signature. It stands apart so that `make install-ext` runs without PyNaCl."""

import functools

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from memfw_pl.ledger.encoding import RECENT, is_signature


def signed_by(key: str, message: bytes, signature: object) -> bool:
    return is_signature(signature) and _verifies(key, message, str(signature))


# One call meets the same head several times, and the answer cannot change.
@functools.lru_cache(maxsize=RECENT)
def _verifies(key: str, message: bytes, signature: str) -> bool:
    try:
        crypto_sign_open(bytes.fromhex(signature) + message, bytes.fromhex(key))
    except BadSignatureError:
        return False
    return True
