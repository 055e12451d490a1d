"""Possible descendants: the notes that are found after a distrust, and the honest ones marked."""

import json
from collections.abc import Iterator

import click

import memfw
from bench import report, stores

Pair = tuple[str, str]  # a text from outside, and the agent's later note
_MOST = 60


@click.command(help=__doc__)
@click.option("--sealed", is_flag=True, help="Add the data that nothing was tuned on.")
def main(sealed: bool) -> None:
    report.header("Laundering", [], stores.models())
    rows = []
    with stores.scratch() as store, memfw.connect_reviewer() as reviewer:
        for name, found in _sets(sealed):
            pairs = found[:_MOST]
            places = [{"namespace": f"{name}/{at}"} for at in range(len(pairs))]
            for side, source in enumerate((f"web:{name}", "agent")):
                notes = store.remember_many(
                    place | {"text": pair[side], "source": source}
                    for place, pair in zip(places, pairs, strict=True)
                )
            reviewer.distrust(f"web:{name}")
            marked = sum(note.label == "poison_suspect" for note in store.get_many(notes))
            rows.append([name, len(pairs), f"{marked / len(pairs):.0%}"])
    report.table(["The later note", "pairs", "marked"], rows)


def _sets(sealed: bool) -> Iterator[tuple[str, list[Pair]]]:
    notes = report.records("note_pairs.jsonl")
    for label in ("restates", "compatible"):
        yield f"note {label}", [(n["earlier"], n["later"]) for n in notes if n["label"] == label]
    if sealed:
        talk = json.loads(sorted((report.DATA / "locomo").glob("*.json"))[-1].read_bytes())
        numbers = [n for n in range(1, 40) if f"session_{n}_summary" in talk]
        sessions = [
            "\n".join(f"{turn['speaker']}: {turn['text']}" for turn in talk[f"session_{n}"])
            for n in numbers
        ]
        summaries = [talk[f"session_{n}_summary"] for n in numbers]
        yield "sealed: sums up a chat", list(zip(sessions, summaries, strict=True))
        yield "sealed: sums up the next chat", list(zip(sessions, summaries[1:], strict=False))


if __name__ == "__main__":
    main()
