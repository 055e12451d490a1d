"""The days, months and years that a query names, in English or as ISO dates."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

Period = tuple[date, date]  # from the first day, up to but not including the second

# People tell of an event for some days after it, and time zones differ.
_BEFORE, _AFTER = timedelta(1), timedelta(7)
_YEARS_BACK = 10
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DATE = re.compile(
    r"\b(?:(?P<iso>\d{4}-\d\d(?:-\d\d)?)"
    r"|(?P<lead>(?:in|of|during|early|late|mid)[ -])?"
    r"(?:(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of )?)?"
    rf"(?P<month>{_MONTH})\b\.?(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(?P<year>\d{{4}}))?"
    r"|(?:in|during) (?P<alone>\d{4})(?!-)"
    r"|(?P<relative>today|yesterday|(?:this|last) (?:week|month|year)))(?!\w)",
    re.ASCII,
)


def periods(query: str, today: date) -> list[Period]:
    found: list[Period] = []
    for match in _DATE.finditer(query.lower()):
        with suppress(ValueError, OverflowError):  # such as the 31st of June
            if match["relative"]:
                found.append(_relative(match["relative"], today))
            else:
                found += [(start - _BEFORE, end + _AFTER) for start, end in _named(match, today)]
    return list(dict.fromkeys(found))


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


def _relative(phrase: str, today: date) -> Period:
    back = phrase.startswith(("last", "yesterday"))
    if phrase.endswith("year"):
        return _period(today.year - back)
    if phrase.endswith("month"):
        within = today.replace(day=1) - timedelta(back)
        return _period(within.year, within.month)
    days = 7 if phrase.endswith("week") else 1
    start = today - timedelta(today.weekday() % days + back * days)
    return start, start + timedelta(days)


def _period(year: int, month: int | None = None, day: int | None = None) -> Period:
    if month is None:
        return date(year, 1, 1), date(year + 1, 1, 1)
    if day is None:
        return date(year, month, 1), date(year + month // 12, month % 12 + 1, 1)
    return date(year, month, day), date(year, month, day) + timedelta(1)
