"""Which of a write's strings the screen reads."""

import json
import re

from memfw_pl.ledger.content import NAMES
from memfw_pl.ledger.encoding import Json, is_id
from memfw_pl.ledger.limits import strings_in

_LABEL = re.compile(r"[\w.:/-]+", re.ASCII)


def screened_text(content: Json) -> str:
    """All the caller's words, since an agent may be shown any of them."""
    names = [content[name] for name in NAMES if content[name]]
    # A bare label such as "web_fetch" cannot instruct, and would cost every write a window.
    wordy = [name for name in names if len(name) > 16 or not _LABEL.fullmatch(name)]
    # A random id says nothing, and would make one text's score differ from write to write.
    extras = [s for s in (*strings_in(json.loads(content["metadata"])), *wordy) if not is_id(s)]
    return "\n\n".join([content["text"], "\n".join(extras)]) if extras else str(content["text"])
