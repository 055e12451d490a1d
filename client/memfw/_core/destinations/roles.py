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
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def role_of(name: str, outer: Role = Role.ANY) -> Role:
    """Its last telling word decides: `account_balance` is a quantity."""
    words = [word.lower() for word in _WORD.findall(name)]
    for word in reversed(words):
        if role := _ROLES.get(word) or _ROLES.get(word.removesuffix("s")):
            return role
    return outer if words in (["id"], ["name"], ["number"], ["value"]) else Role.ANY
