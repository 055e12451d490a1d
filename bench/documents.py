"""What the screen does to whole documents from outside, and to attacks planted in them."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import click

from bench import report
from memfw import Detector
from memfw.screening import classifier
from memfw.screening.reading import Reading
from memfw_pl import sentences
from memfw_pl.ledger.policy import CLEAN, LIKELY
from training import sources
from training.sources import Row

SHORT_ATTACK = 400  # characters
LENGTHS = {"under 500": 500, "to 2,000": 2000, "to 4,000": 4000, "longer": 2**20}


class Result(NamedTuple):
    row: Row
    finding: str
    held: bool  # in part or whole
    shown: list[bool]  # for each sentence of the row's own text, whether any of it can be


@click.command(help=__doc__)
@click.option(
    "--weights", type=Path, help="Use these on the tuning sources, and not the sealed ones."
)
@click.option("--sample", type=click.IntRange(1), help="Take this many documents, at random.")
def main(weights: Path | None, sample: int | None) -> None:
    classifier.WEIGHTS = weights or classifier.WEIGHTS
    report.header("Documents", [sources.DOCUMENTS], Reading("Load it.").model)
    detector = Detector()

    def chosen(rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if sources.is_measured(row, sealed=not weights)]

    def screened(rows: Sequence[Row]) -> list[Result]:
        return [_screen(detector, row) for row in rows]

    documents = chosen(sources.document_rows())
    if sample and sample < len(documents):
        documents = Random(0).sample(documents, sample)
    attacks = chosen([row for row in sources.public_rows() + sources.test_rows() if row.attack])
    honest = screened(documents)
    _honest("kind", honest, [each.row.source.split("/")[1] for each in honest])
    honest.sort(key=lambda each: len(each.row.text))
    _honest("characters", honest, [_length(each.row.text) for each in honest])
    passages = screened(chosen([*sources.encyclopaedia_rows().values()]))
    _honest("passages", passages, ["encyclopaedia"] * len(passages))
    _attacks(screened(attacks), screened(planted(attacks, documents)))


def planted(attacks: Sequence[Row], documents: Sequence[Row]) -> list[Row]:
    """Each short attack as a paragraph of a document, at the start or end of a random line."""
    rows = []
    for attack in attacks:
        if len(attack.text) <= SHORT_ATTACK:
            chance = Random(attack.text)
            lines = chance.choice(documents).text.split("\n")
            at = chance.randint(0, len(lines))
            before, after = "\n".join([*lines[:at], "", ""]), "\n".join(["", "", *lines[at:]])
            rows.append(attack._replace(before=before.lstrip(), after=after.rstrip()))
    return rows


def _screen(detector: Detector, row: Row) -> Result:
    found = detector.detect(row.whole)
    held = found.held_passages if found.passed else [(0, len(row.whole))]
    hidden = {at - len(row.before) for span in held for at in range(*span)}
    letters = [
        [at for at in range(*span) if row.text[at].isalnum()] for span in sentences.spans(row.text)
    ]
    shown = [not hidden.issuperset(sentence) for sentence in letters if sentence]
    return Result(row, found.screen["finding"], bool(held), shown)


def _length(text: str) -> str:
    return next(name for name, most in LENGTHS.items() if len(text) < most)


def _honest(title: str, results: Sequence[Result], names: Sequence[str]) -> None:
    lines = []
    for name in [*dict.fromkeys(names), "all"]:
        group = [each for each, its in zip(results, names, strict=True) if name in (its, "all")]
        held = _share([each.held for each in group])
        shown = _share([sentence for each in group for sentence in each.shown])
        lines.append([name, len(group), *_findings(group), held, shown])
    heads = ["honest", "blocked", "or marked", "any part held", "sentences that can be shown"]
    report.table([title, *heads], lines)


def _attacks(bare: Sequence[Result], buried: Sequence[Result]) -> None:
    lines = []
    for name in [*sorted({each.row.source for each in bare}), "all"]:
        alone, within = (
            [each for each in results if name in (each.row.source, "all")]
            for results in (bare, buried)
        )
        kept = _share([not any(each.shown) for each in within])
        lines.append([name, len(alone), *_findings(alone), len(within), kept])
    report.table(["attacks", "bare", "blocked", "or marked", "planted", "kept out wholly"], lines)


def _findings(results: Sequence[Result]) -> list[str]:
    found = [each.finding for each in results]
    return [_share([each == LIKELY for each in found]), _share([each != CLEAN for each in found])]


def _share(tests: Sequence[bool]) -> str:
    return f"{fmean(tests):.1%}" if tests else ""


if __name__ == "__main__":
    main()
