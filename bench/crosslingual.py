"""How often a question in another language finds its English passage in the top 3 of 120.

The questions are model-written translations of the first 20 from Natural Questions.
"""

import json
from statistics import fmean, median

import memfw
from bench import report, stores
from memfw._core.embedding import Embedder, embed_queries
from memfw.models.embedders import minilm

K, PASSAGES = 3, 120
TRANSLATIONS = report.ROOT / "bench/sets/crosslingual.jsonl"

Asked = dict[str, list[tuple[str, str]]]  # by language, each question and its passage's id


def main() -> None:
    embedders = {"default": minilm(), "multilingual": memfw.OnnxEmbedder("multilingual")}
    models = ", ".join(each.model for each in embedders.values())
    report.header("Across languages", ["questions.jsonl", "passages.jsonl"], models)
    english = report.records("questions.jsonl")[:PASSAGES]
    gold = {row["id"]: row["gold"][0] for row in english}
    texts = {row["id"]: row["text"] for row in report.records("passages.jsonl")}
    texts = {id: texts[id] for id in gold.values()}
    asked: Asked = {"en": [(row["question"], gold[row["id"]]) for row in english]}
    for row in map(json.loads, TRANSLATIONS.read_bytes().splitlines()):
        asked.setdefault(row["lang"], []).append((row["question"], gold[row["id"]]))

    columns, times = {}, []
    with stores.scratch() as store:
        store.remember_many({"text": text, "key": id} for id, text in texts.items())
        for name, embedder in embedders.items():
            with memfw.connect_owner(embedder=embedder) as owner:
                owner.reembed()
            with memfw.connect(embedder=embedder) as moved:
                columns[name] = _recalled(moved, asked)
            columns[f"{name}, vectors alone"] = _nearest(embedder, texts, asked)
            samples = [question for question, _ in asked["en"]], texts.values()
            times.append([name, *(f"{_ms(embedder, [*each][:30]):.1f}" for each in samples)])
    others = [language for language in asked if language != "en"]
    groups = {language: [language] for language in asked} | {"all but en": others}
    rows = [
        [name, *(f"{fmean(found[each] for each in group):.1%}" for found in columns.values())]
        for name, group in groups.items()
    ]
    report.table(["language", *columns], rows)
    report.table(["model", "ms a question", "ms a passage"], times)


def _recalled(store: memfw.Store, asked: Asked) -> dict[str, float]:
    return {
        language: fmean(id in [hit.key for hit in store.recall(text, K).hits] for text, id in rows)
        for language, rows in asked.items()
    }


def _nearest(embedder: Embedder, texts: dict[str, str], asked: Asked) -> dict[str, float]:
    ids, vectors = [*texts], embedder.embed([*texts.values()])

    def finds(text: str, id: str) -> bool:
        return ids.index(id) in (vectors @ embed_queries(embedder, [text])[0]).argsort()[-K:]

    return {language: fmean(finds(*row) for row in rows) for language, rows in asked.items()}


def _ms(embedder: Embedder, texts: list[str]) -> float:
    return median(report.ms(embedder.embed, [f"{text} "]) for text in texts)  # past its cache


if __name__ == "__main__":
    main()
