"""A spreadsheet's cell as a JSON value, so that a filter can compare it."""

import re
from decimal import Decimal

from memfw._core.arguments.filters import PADDED_DECIMAL

# Not 007, nor more digits than a double keeps.
_NUMBER = re.compile(
    r"(?P<whole>-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?P<gap>[,.\xa0\u202f])\d{3}(?:(?P=gap)\d{3})?))"
    r"(?:(?!(?P=gap))[.,](?P<fraction>\d{1,9}(?:E[+-]\d\d)?))?"
)
_TWO_WAYS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def typed(cell: str, separator: str) -> object:
    """Anything that is not plainly a number or a truth value stays as it was written."""
    if re.match(PADDED_DECIMAL, cell):
        return cell
    if _TWO_WAYS.fullmatch(cell):
        # Only a spreadsheet whose decimal mark is the point separates with commas.
        if separator != ",":
            return cell
        cell = cell.replace(",", "")
    found = _NUMBER.fullmatch(cell)
    if not found or (found["gap"] == "." and not found["fraction"]):  # such as a version
        return {"true": True, "false": False}.get(cell.lower(), cell)
    digits = f"{found['whole'].replace(found['gap'] or ',', '')}.{found['fraction'] or 0}"
    if Decimal(repr(number := float(digits))) != Decimal(digits):
        return cell
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
