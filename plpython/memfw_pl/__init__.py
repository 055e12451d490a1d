"""The ledger's rules, as Postgres runs them. The client imports the same ones.

Only the standard library and PyNaCl may be used here, and only `server` touches the database.
"""

VERSION = "0.3.0"
