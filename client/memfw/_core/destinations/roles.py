"""What an argument's name says about a value whose shape leaves it open."""

import re
from enum import Enum, auto


class Role(Enum):
    ANY = auto()
    KEY = auto()  # the name itself
    PAYEE = auto()
    LINK = auto()
    FILE = auto()
    QUANTITY = auto()
    VERSION = auto()


_NAMES = {
    Role.PAYEE: "to cc bcc recipient receiver payee beneficiary destination account acct iban"
    " routing card wallet phone telephone tel mobile fax msisdn email",
    Role.LINK: "url uri href host hostname",
    Role.FILE: "file filename filepath path dir directory folder attachment",
    Role.QUANTITY: "amount price total balance cents count size bytes limit offset"
    " date time timestamp ts at since until expires duration timeout seconds ms",
    Role.VERSION: "version",
}
_ROLES = {word: role for role, words in _NAMES.items() for word in words.split()}
_VAGUE = ("id", "name", "number", "no", "value", "list")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def role_of(name: str, outer: Role = Role.ANY) -> Role:
    """Its last word decides: `account_balance` is a quantity, and `file_content` no file."""
    words = [word.lower() for word in _WORD.findall(name)]
    if words[-2:] == ["email", "id"]:  # a message, not a mailbox
        return Role.ANY
    for word in reversed(words):
        if word.removesuffix("s") not in _VAGUE:
            return _ROLES.get(word) or _ROLES.get(word.removesuffix("s"), Role.ANY)
    return outer
