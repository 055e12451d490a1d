"""In a filter, a date with no time covers its whole day."""

from datetime import datetime

TIMES = {
    "before": "2026-06-29T23:59:59.999999",
    "first": "2026-06-30T00:00",
    "afternoon": "2026-06-30T15:00",
    "last": "2026-06-30T23:59:59.999999",
    "after": "2026-07-01T00:00",
}
DAY = {"first", "afternoon", "last"}


def test_every_operator_takes_the_whole_day(store):
    store.remember_many({"text": n, "at": datetime.fromisoformat(t)} for n, t in TIMES.items())
    for where, wanted in {
        "at = '2026-06-30'": DAY,
        "at <> '2026-06-30'": {"before", "after"},
        "at < '2026-06-30'": {"before"},
        "at <= DATE '2026-06-30'": {"before", *DAY},
        "at > '2026-06-30'": {"after"},
        "at >= '2026-06-30'": {*DAY, "after"},
        "'2026-06-30' < at": {"after"},
        "at IN ('2026-06-30', '2026-07-01')": {*DAY, "after"},
        "at BETWEEN '2026-06-01' AND '2026-06-30'": {"before", *DAY},
        "at = '2026-06-30T00:00'": {"first"},
    }.items():
        for asked, right in ((where, wanted), (f"NOT ({where})", TIMES.keys() - wanted)):
            assert {memory.text for memory in store.list(where=asked)} == right, asked
