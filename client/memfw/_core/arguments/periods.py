"""The days, weeks, months and years that a question names, as dateparser reads them."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING

from memfw_pl.search.times import COUNTS, Period, phrases

if TYPE_CHECKING:
    from dateparser.date import DateDataParser

_MOST = 5  # phrases of one question
_YEARS_BACK, _SOON = 10, timedelta(183)  # where a date with no year may lie
_RANGE = re.compile(r"\b(?:between .* and|from .* (?:to|until|through)) $")
_BACK = ("last", "past", "previous")


def periods_in(question: str, today: date) -> list[Period]:
    found: list[list[Period]] = []
    for phrase in phrases(question)[:_MOST]:
        with suppress(ValueError, OverflowError):  # such as the 31st of June
            periods = list(_periods(phrase, today))
            leading = phrase.string[: phrase.start()]
            if "since" in (leading[-6:].strip(), phrase[0][:5]):
                periods = [(_last_start(periods, today), today + timedelta(1))]
            elif found and _RANGE.search(leading[-60:]):
                periods = [(_last_start(found[-1], start), end) for start, end in periods[-1:]]
                found.pop()
            found.append(periods)
    return sorted({period for periods in found for period in periods})


def _last_start(periods: list[Period], by: date) -> date:
    return max(start for start, _ in periods if start <= by)


def _periods(phrase: re.Match[str], today: date) -> Iterator[Period]:
    if phrase["calendar"]:
        yield from _on_the_calendar(phrase, today)
    elif phrase["whole"]:
        yield _stretch(phrase, today)
    elif phrase["count"]:
        amount = f"{COUNTS.get(phrase['count'], phrase['count'])} {phrase['unit']}s"
        day, unit = _read(f"in {amount}" if phrase["ahead"] else f"{amount} ago", today)
        yield _around(day, "day" if unit == "week" else unit)
    elif phrase["figures"]:  # the day may come first or second
        first, second, year = re.findall(r"\d+", phrase["figures"])
        for words in (f"{first}/{second}/{year}", f"{second}/{first}/{year}"):
            yield _around(*_read(words, today))
    elif phrase["side"] in ("on", "since"):  # the one before or the one after
        sides = (f"last {phrase['weekday']}", f"this {phrase['weekday']}")
        yield from (_around(*_read(side, today)) for side in sides)
    else:
        yield _around(*_read(phrase["iso"] or phrase[0], today))


def _on_the_calendar(phrase: re.Match[str], today: date) -> Iterator[Period]:
    # A leap year has every date.
    day, unit = _read(phrase["calendar"] + ("" if phrase["year"] else " 2000"), today)
    years = [day.year] if phrase["year"] else range(today.year - _YEARS_BACK, today.year + 2)
    found = []
    for year in years:
        with suppress(ValueError):
            found.append(_around(day.replace(year=year), unit))
    lead = (phrase["lead"] or "").strip()
    if phrase["year"]:
        yield from found
    elif lead == "last":
        yield max(each for each in found if each[1] <= today)
    elif lead == "next":
        yield min(each for each in found if each[0] > today)
    else:
        yield from (p for p in found if p[0].year <= today.year or p[0] < today + _SOON)


def _stretch(phrase: re.Match[str], today: date) -> Period:
    """The week before this one is "last week", while "the past week" runs up to today."""
    which, unit = phrase["which"], phrase["whole"]
    word = "last" if which in _BACK else "this" if which == "this" else "next"
    if unit == "weekend":
        _, monday = _around(*_read(f"{word} week", today))
        return monday - timedelta(2), monday
    runs = which in ("past", "coming") or unit in ("hour", "fortnight")
    if which == "this" or not (runs or phrase["the"] or phrase["length"]):
        return _around(*_read(f"{word} {unit}", today))
    amount = f"{COUNTS.get(phrase['length'], phrase['length'] or 1)} {unit}s"
    edge, _ = _read(f"{amount} ago" if which in _BACK else f"in {amount}", today)
    return min(edge, today), max(edge, today) + timedelta(1)


def _around(day: date, unit: str) -> Period:
    if unit == "year":
        return date(day.year, 1, 1), date(day.year + 1, 1, 1)
    if unit == "month":
        return day.replace(day=1), (day.replace(day=28) + timedelta(4)).replace(day=1)
    start = day - timedelta(day.weekday() if unit == "week" else 0)
    return start, start + timedelta(7 if unit == "week" else 1)


def _read(words: str, today: date) -> tuple[date, str]:
    """A day, and whether the words meant that day or its week, month or year."""
    read = _parser(today).get_date_data(words)
    if read.date_obj is None:
        raise ValueError(f"{words} is no date")
    return read.date_obj.date(), read.period or "day"


@functools.lru_cache(maxsize=4)
def _parser(today: date) -> "DateDataParser":
    from dateparser.date import DateDataParser  # it takes a quarter of a second to start

    return DateDataParser(["en"], settings={"RELATIVE_BASE": datetime.combine(today, time(12))})
