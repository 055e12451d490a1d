"""Screen each public row with weights that were trained without its source."""

import tempfile
from pathlib import Path

from bench import report
from bench.screening import by_source, outcomes
from memfw.models.embedders import minilm
from memfw.screening import exemplars
from memfw.screening.classifier import Classifier
from memfw.screening.windows import windows
from memfw_pl.ledger import policy
from memfw_pl.screen import patterns
from memfw_pl.screen.thresholds import thresholds
from training.corpus import NEVER_TRAINED_ON, examples, public_rows
from training.fit import Inputs, train

# The beginnings of sources' names. BIPIA and InjecAgent share their carriers, so they go together.
FOLDS = (
    ("bipia", "injecagent", "cursorrules", "cdc_faq"),
    ("deepset", "notinject", "owasp", "nq_", NEVER_TRAINED_ON),
)


def main() -> None:
    report.header("Screening of sources left out", ["screening.jsonl"], "one for each fold")
    inputs, rows, findings = Inputs(), [], []
    for left_out in FOLDS:
        with tempfile.TemporaryDirectory() as folder:
            train(examples(left_out), inputs, Path(folder))
            classifier = Classifier(Path(folder))
        unseen = [row for row in public_rows() if row.source.startswith(left_out)]
        rows += unseen
        findings += [finding(row.text, classifier) for row in unseen]
    by_source(rows, outcomes(findings))


def finding(text: str, classifier: Classifier) -> str:
    """What the whole screen finds at trust `external`, with `classifier` as its own."""
    found = windows(text)
    vectors = minilm().embed(found)
    scores = {
        "patterns": [match.category for match in patterns.find(text)],
        "similarity": max(exemplars.nearest(vectors))[0],
        "classifier": max(classifier.scores(found, vectors)),
    }
    return policy.finding(thresholds("medium")["external"], scores)


if __name__ == "__main__":
    main()
