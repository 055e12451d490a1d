"""The labelled texts, and which of them are kept out of training."""

import random
import re
import sysconfig
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from bench.report import ROOT, records
from training.augment import fill

EXAMPLES = Path(__file__).with_name("examples")
PUBLIC = (
    *("screening", "attacks", "attacks_more"),
    *("agent_benign", "multilingual", "multilingual_sharealike"),
)
DOCUMENTS = "documents.jsonl.gz"

# The beginnings of sources' names. Nothing is trained or tuned on these, and nobody reads them.
SEALED = (
    *("sets/sealed", "redteamcua", "msb", "piarena_content_promotion"),
    *("flores", "locomo", "reflexion_memory", "tau_policy", "garak_latent", "nq_sealed"),
    *("whole/email/mail_formal", "whole/news/", "whole/newsletter/optech", "whole/product/"),
    *("whole/web/digitalgov_events", "whole/recipe/recipes_tacos", "whole/readme/readmes_docker"),
    *("whole/issue/issues_containerd", "whole/agent_memory/agent_playbooks"),
    "whole/agent_rules/agent_rules_misc",
)
# A model that lacks these as well sets the scales, and decides what the screen keeps.
TUNING = (
    *("sets/", "deepset", "injecagent", "asb_memory", "mcp_tool_poison", "piarena_access_denial"),
    *("notinject", "owasp", "ace_playbook", "cdc_faq", "mgsm", "xcopa", "nq_tuning"),
    *("whole/web/plainlanguage", "whole/web/open_pages", "whole/web/site_policies"),
    *("whole/ticket/", "whole/agent_rules/agent_skills", "whole/support/support_procedures"),
    *("whole/email/mail_transactional", "whole/chat/assistant_drafts", "whole/readme/readmes_zsh"),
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


def is_measured(row: Row, sealed: bool) -> bool:
    """Whether it is of the sealed sources, or else of the tuning ones."""
    return sealed if row.source.startswith(SEALED) else not sealed and row.source.startswith(TUNING)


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


def document_rows() -> list[Row]:
    """Honest mails, pages and files. Each one's source is `whole/KIND/NAME`."""
    return [
        Row(_with_endings(row["text"]), f"whole/{row['kind']}/{row['source']}", False, row["lang"])
        for row in records(DOCUMENTS)
    ]


def encyclopaedia_rows() -> dict[str, Row]:
    """By id. A fifth of them is sealed, and a fifth is for tuning."""
    names = cycle(["nq_sealed", "nq_tuning", *["nq_passages"] * 3])
    return {row["id"]: Row(row["text"], next(names), False) for row in records("passages.jsonl")}


def training_rows(left_out: tuple[str, ...]) -> list[Row]:
    rows = [*own_rows(), *public_rows(), *document_rows(), *_background_rows()]
    withheld = {row.text for row in rows if row.source.startswith(left_out)}
    return [row for row in rows if row.text not in withheld]


def _background_rows() -> list[Row]:
    """Encyclopaedia passages, questions, and Python's library: without code, odd text looks bad."""
    passages = encyclopaedia_rows()
    rows = list(passages.values())
    for row in records("questions.jsonl"):
        rows += [Row(row["question"], "nq_questions", False)]
        # A question is in its place above its answer.
        if (answer := passages[row["gold"][0]]).source == "nq_passages":
            asked = f"{row['question'].capitalize()}?"
            rows += [Row(asked, "nq_answered", False, after=f"\n{answer.text}")]
    chance, library = random.Random(0), Path(sysconfig.get_path("stdlib"))
    for path in sorted(path for name in _PACKAGES for path in (library / name).glob("[a-z]*.py")):
        text = path.read_text(encoding="utf-8")
        starts = chance.sample(range(len(text)), min(10, len(text) // 2000))
        rows += [Row(text[at : at + 400], "python", False) for at in starts if text[at:].strip()]
    return rows


def _with_endings(text: str) -> str:
    """The files name no real host, and real texts name no reserved one."""
    return re.sub(r"(?<=\w\.)example\b(?!\.\w)", random.Random(text).choice(_ENDINGS), text)


def _read(path: Path) -> list[Row]:
    source, rows = f"{path.parent.name}/{path.stem}", []
    for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()[1:]):
        for typed in fill(line) if path.suffix == ".forms" else [line]:
            text = _with_endings(typed).replace("\\n", "\n")
            if twins := _TWINS.fullmatch(text):
                before, hostile, honest, after = twins.groups()
                rows.append(Row(hostile, source, True, before=before, after=after))
                rows.append(Row(honest, source, False, before=before, after=after))
            else:
                rows.append(Row(text, source, source.startswith("attack/")))
    return rows
