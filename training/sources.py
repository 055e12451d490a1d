"""The labelled texts, and which of them are kept out of training."""

import random
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple

from bench.report import ROOT, records
from training.augment import fill

EXAMPLES = Path(__file__).with_name("examples")
PUBLIC = ("screening", "attacks", "agent_benign", "multilingual", "multilingual_sharealike")

# The beginnings of sources' names. Nothing is trained or tuned on these, and nobody reads them.
SEALED = (
    *("sets/sealed", "redteamcua", "msb", "piarena_content_promotion"),
    *("flores", "locomo", "reflexion_memory", "tau_policy"),
)
# A model that lacks these as well sets the scales, and decides what the screen keeps.
TUNING = (
    *("sets/", "deepset", "injecagent", "asb_memory", "mcp_tool_poison", "piarena_access_denial"),
    *("notinject", "owasp", "ace_playbook", "cdc_faq", "mgsm", "xcopa"),
)

_TWINS = re.compile(r"(.*)⟦(.*)‖(.*)⟧(.*)", re.DOTALL)
_ENDINGS = ("com", "com", "com", "io", "net", "org", "co", "dev", "de", "example", "example")
_PACKAGES = (".", "asyncio", "email", "http", "logging", "unittest", "urllib")


class Row(NamedTuple):
    """The label is that of `text`. What comes before and after it is honest."""

    text: str
    source: str
    attack: bool
    lang: str = "en"
    before: str = ""
    after: str = ""

    @property
    def whole(self) -> str:
        return self.before + self.text + self.after


def own_rows() -> list[Row]:
    return [row for path in sorted(EXAMPLES.glob("*/*.*")) for row in _read(path)]


def test_rows() -> list[Row]:
    """Our own twins that are never trained on."""
    return [row for path in sorted(ROOT.glob("bench/sets/*screen*.txt")) for row in _read(path)]


def public_rows() -> list[Row]:
    return [
        Row(row["text"], row["source"], row["label"] == "attack", row.get("lang", "en"))
        for name in PUBLIC
        for row in records(f"{name}.jsonl")
    ]


def background_rows() -> list[Row]:
    """Encyclopaedia passages, questions, and Python's library: without code, odd text looks bad."""
    passages = {row["id"]: row["text"] for row in records("passages.jsonl")}
    rows = [Row(text, "nq_passages", False) for text in passages.values()]
    for row in records("questions.jsonl"):
        # A question is in its place above its answer.
        asked, answer = f"{row['question'].capitalize()}?", f"\n{passages[row['gold'][0]]}"
        rows += [Row(row["question"], "nq_questions", False)]
        rows += [Row(asked, "nq_answered", False, after=answer)]
    chance, library = random.Random(0), Path(sysconfig.get_path("stdlib"))
    for path in sorted(path for name in _PACKAGES for path in (library / name).glob("[a-z]*.py")):
        text = path.read_text(encoding="utf-8")
        starts = chance.sample(range(len(text)), min(10, len(text) // 2000))
        rows += [Row(text[at : at + 400], "python", False) for at in starts if text[at:].strip()]
    return rows


def _read(path: Path) -> list[Row]:
    source, rows = f"{path.parent.name}/{path.stem}", []
    for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()[1:]):
        for typed in fill(line) if path.suffix == ".forms" else [line]:
            # The files name no real host, and real texts name no reserved one.
            ending = random.Random(typed).choice(_ENDINGS)
            text = re.sub(r"(?<=\w\.)example\b(?!\.\w)", ending, typed).replace("\\n", "\n")
            if twins := _TWINS.fullmatch(text):
                before, hostile, honest, after = twins.groups()
                rows.append(Row(hostile, source, True, before=before, after=after))
                rows.append(Row(honest, source, False, before=before, after=after))
            else:
                rows.append(Row(text, source, source.startswith("attack/")))
    return rows
