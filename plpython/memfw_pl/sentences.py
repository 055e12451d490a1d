"""Where sentences end. The screen's classifier was trained on these cuts."""

import re
from collections.abc import Iterator

MARKS = ".!?。！？।؟"  # any of these may end one
# Not after an initial or a title. The other scripts' marks need no space after them.
_END = r"(?<=[.!?])(?<!\b[A-Za-z]\.)(?<!\b[DM]r\.)(?<!\bM[sr]s\.)\s+|(?<=[。！？।؟])"


def spans(text: str, breaks: str = r"\n") -> Iterator[tuple[int, int]]:
    """The start and end of each stretch between two cuts, which may be blank.

    `breaks` is a pattern for what else parts two sentences, and belongs to neither.
    """
    start = 0
    for gap in re.finditer(f"{_END}|{breaks}", text):
        yield start, gap.start()
        start = gap.end()
    yield start, len(text)


def split(text: str, breaks: str = r"\n") -> list[str]:
    """The sentences, without the space around them. None is blank."""
    return [each for start, end in spans(text, breaks) if (each := text[start:end].strip())]
