"""Reads a DSN without ever quoting it, since any part of a mistyped one can be its password."""

import re
from contextlib import suppress
from urllib.parse import quote, urlencode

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


def as_url(dsn: str) -> str:
    """The same options, in the form that drivers without libpq read too."""
    options = parse_dsn(dsn)
    login = quote(options.pop("user", ""), safe="")
    if "password" in options:
        login += ":" + quote(options.pop("password"), safe="")
    address = ""
    if options.get("host") and "," not in options["host"] + options.get("port", ""):
        host, port = options.pop("host"), options.pop("port", "")
        is_ipv6 = ":" in host and host[0] not in "/@"
        address = f"[{quote(host, safe=':')}]" if is_ipv6 else quote(host, safe="")
        address += port and f":{port}"
    name = quote(options.pop("dbname", ""), safe="$&+,/:;=@")  # node-postgres does not decode these
    rest = urlencode(options, quote_via=quote)
    return f"postgresql://{login and login + '@'}{address}/{name}{rest and '?' + rest}"


def _malformed(cause: str) -> InvalidInput:
    return InvalidInput(
        f"the DSN {cause}: write host=HOST dbname=NAME user=USER password='...', or "
        "postgresql://USER:PASSWORD@HOST/NAME with any @, / or % in the password percent-encoded"
    )
