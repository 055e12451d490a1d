"""The days, months and years that a query names, in English or as ISO dates."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

Period = tuple[date, date]  # from the first day, up to but not including the second

# People tell of an event for some days after it, and time zones differ.
_BEFORE, _AFTER = timedelta(1), timedelta(7)
_YEARS_BACK = 10
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen", "twenty"),
)
_COUNTS = dict(zip(_NUMBERS, range(1, 21), strict=True))
_COUNTS |= {"a": 1, "a couple of": 2, "a couple": 2, "a few": 3, "thirty": 30}
_DAYS = {"day": 1, "week": 7, "fortnight": 14}
_DAYS_BACK = {"today": 0, "this morning": 0, "yesterday": 1, "last night": 1}
_DAYS_BACK["day before yesterday"] = 2
_DATE = re.compile(
    r"\b(?:(?P<iso>\d{4}-\d\d(?:-\d\d)?)(?:t\d\d)?"
    r"|(?P<lead>(?:in|of|during|early|late|mid)[ -])?"
    r"(?:(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of )?)?"
    rf"(?P<month>{_MONTH})\b\.?(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(?P<year>\d{{4}}))?"
    r"|(?:in|during) (?P<alone>\d{4})(?!-)"
    rf"|(?<![.-])(?P<count>\d{{1,4}}|{'|'.join(_COUNTS)})"
    rf" (?P<unit>{'|'.join(_DAYS)}|month|year)s? ago"
    rf"|(?P<day>{'|'.join(_DAYS_BACK)})"
    rf"|last (?P<weekday>{'|'.join(_WEEKDAYS)})(?!,? (?:the )?\d|,? (?:{_MONTH})\b)"
    r"|(?P<relative>last weekend|(?:this|last) (?:week|month|year)))(?!\w)",
    re.ASCII,
)


class Periods(NamedTuple):
    named: list[Period]
    near: list[Period]  # when the events of a named period may have been told


def periods(query: str, today: date) -> Periods:
    named: list[Period] = []
    near: list[Period] = []
    for match in _DATE.finditer(query.lower()):
        with suppress(ValueError, OverflowError):  # such as the 31st of June
            if relative := _relative(match, today):
                named.append(relative)
                # "Two weeks ago" is seldom meant to the day.
                slack = timedelta(_DAYS.get(match["unit"], 0) // 2) + _BEFORE
                near.append((relative[0] - slack, relative[1] + slack))
            else:
                for start, end in _named(match, today):
                    named.append((start, end))
                    near.append((start - _BEFORE, end + _AFTER))
    return Periods(list(dict.fromkeys(named)), list(dict.fromkeys(near)))


def _named(match: re.Match[str], today: date) -> Iterator[Period]:
    day = match["before"] or match["after"]
    if match["iso"] or match["alone"]:
        yield _period(*map(int, (match["iso"] or match["alone"]).split("-")))
    elif day or match["year"] or match["lead"]:  # a bare "may" or "march" is no month
        month = _MONTHS.index(match["month"][:3]) + 1
        recent = range(today.year - _YEARS_BACK, today.year + 1)
        for year in [int(match["year"])] if match["year"] else recent:
            with suppress(ValueError):  # only some years have a 29th of February
                yield _period(year, month, int(day) if day else None)


def _relative(match: re.Match[str], today: date) -> Period | None:
    if match["count"]:
        return _ago(_COUNTS.get(match["count"]) or int(match["count"]), match["unit"], today)
    if match["day"]:
        return _ago(_DAYS_BACK[match["day"]], "day", today)
    if match["weekday"]:
        return _ago((today.weekday() - _WEEKDAYS.index(match["weekday"])) % 7 or 7, "day", today)
    if not match["relative"]:
        return None
    which, unit = match["relative"].split()
    back = int(which == "last")
    if unit in ("month", "year"):
        return _ago(back, unit, today)
    monday = today - timedelta(today.weekday() + 7 * back)
    return monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(7)


def _ago(count: int, unit: str, today: date) -> Period:
    if unit == "year":
        return _period(today.year - count)
    if unit == "month":
        year, month = divmod(12 * today.year + today.month - 1 - count, 12)
        return _period(year, month + 1)
    day = today - timedelta(count * _DAYS[unit])
    return day, day + timedelta(1)


def _period(year: int, month: int | None = None, day: int | None = None) -> Period:
    if month is None:
        return date(year, 1, 1), date(year + 1, 1, 1)
    if day is None:
        return date(year, month, 1), date(year + month // 12, month % 12 + 1, 1)
    return date(year, month, day), date(year, month, day) + timedelta(1)
