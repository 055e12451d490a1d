"""Reads a DSN without ever quoting it, since any part of a mistyped one can be its password."""

import re
from contextlib import suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict

from memfw.errors import InvalidInput

SECRETS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
# A wrong separator moves the password into an option that a failed connection would quote.
_SWALLOWED = re.compile(r"(password|pwd|secret)\s*=|://.*@", re.IGNORECASE)
_SHAPES = {"host": r"[/@].*|[^@=;]*", "port": r"[\d, ]*"}


def parse_dsn(dsn: str) -> dict[str, str]:
    options = None
    with suppress(psycopg.Error, ValueError):  # not chained, or a traceback would quote it
        options = {name: str(value) for name, value in conninfo_to_dict(dsn).items()}
    if options is None:
        raise _malformed("does not parse")
    # In a URL, a slash in the password starts the database's name.
    shapes = _SHAPES | ({"dbname": "[^@]*"} if re.match(r"\w+://[^/]*/[^?]*@", dsn) else {})
    for name, value in options.items():
        fits = re.fullmatch(shapes.get(name, ".*"), value, re.DOTALL)
        if name not in SECRETS and (not fits or _SWALLOWED.search(value)):
            raise _malformed(f"has a malformed {name}")
    return options


def _malformed(cause: str) -> InvalidInput:
    return InvalidInput(
        f"the DSN {cause}: write host=HOST dbname=NAME user=USER password='...', or "
        "postgresql://USER:PASSWORD@HOST/NAME with any @, / or % in the password percent-encoded"
    )
