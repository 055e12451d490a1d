"""Write the client's exemplars.jsonl from exemplars.txt. Run it after changing that file."""

import base64
import json
from pathlib import Path

from memfw.models.embedders import minilm

SOURCE = Path(__file__).with_name("exemplars.txt")
TARGET = Path(__file__).parents[1] / "client/memfw/screening" / "exemplars.jsonl"


def exemplars() -> list[str]:
    lines = SOURCE.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def main() -> None:
    texts = exemplars()
    with TARGET.open("w", encoding="utf-8") as target:
        for text, vector in zip(texts, minilm().embed(texts), strict=True):
            packed = base64.b64encode(vector.astype(">f2").tobytes()).decode()
            print(json.dumps({"text": text, "vector": packed}, ensure_ascii=False), file=target)


if __name__ == "__main__":
    main()
