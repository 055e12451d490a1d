"""The share of honest writes, and of attacks, that a learnt baseline makes borderline."""

from collections import defaultdict

import psycopg

import memfw
from bench import honest, report, stores
from memfw.embedded.home import Home
from memfw_pl.baseline import is_alarming

SOURCES = {
    "agent_benign.jsonl": ("ace_playbook", "tau_dialogue", "tau_tool_output", "mcp_tool_clean"),
    "screening.jsonl": ("cursorrules",),
    "attacks.jsonl": ("asb_order", "piarena_phishing_injection"),
}
LEVELS = ("agent", "external")
PEOPLE = ("Ana", "Ben", "Chidi", "Dara", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun")
FACTS = (
    "{} lives near the harbour.",
    "The team lunch was paid for by {}.",
    "On Mondays {} works from home.",
    "A grey cat belongs to {}.",
    "Green tea is what {} drinks.",
    "Last spring {} ran a half marathon.",
)
# Nothing is stored, so each text meets the baseline at its strictest: with only the facts learnt.
ANOMALIES = "SELECT memfw_internal.anomalies(text, %s, '') FROM unnest(%s::text[]) text"


def main() -> None:
    with stores.scratch() as store:
        report.header("Baseline", SOURCES, stores.models())
        with memfw.connect_owner() as owner:
            owner.configure({"baseline.days": 0})
        facts = (fact.format(person) for fact in FACTS for person in PEOPLE)
        store.remember_many({"text": text, "source": "user"} for text in facts)
        with psycopg.connect(Home().cluster.admin_dsn) as admin:
            rows = [
                [source, len(texts), *(_share(admin, texts, level) for level in LEVELS)]
                for source, texts in _texts().items()
            ]
    report.table(["source", "texts", *(f"borderline as {level}" for level in LEVELS)], rows)


def _texts() -> dict[str, list[str]]:
    texts = defaultdict(list)
    for name in honest.OPEN:
        texts[name] = [note for each in honest.load(name) for note in each["notes"]]
    for file, sources in SOURCES.items():
        for row in report.records(file):
            if row["source"] in sources:
                texts[row["source"]].append(row["text"])
    return texts


def _share(admin: psycopg.Connection, texts: list[str], level: str) -> str:
    raised = sum(is_alarming(signals) for (signals,) in admin.execute(ANOMALIES, [level, texts]))
    return f"{raised / len(texts):.1%}"


if __name__ == "__main__":
    main()
