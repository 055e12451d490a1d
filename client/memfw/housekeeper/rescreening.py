"""What today's screen finds in a stored memory. A preview and a signed entry both ask here."""

from dataclasses import replace

from memfw.housekeeper.scoring import Measured, screen_of
from memfw.housekeeper.sequencer import NotReady, Sequencer
from memfw.screening import judge
from memfw_pl import baseline
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import changes_screen
from memfw_pl.ledger.policy import CLEAN, SUSPECT
from memfw_pl.ledger.provenance import status_of


def new_screen(log: Sequencer, memory: str, measured: Measured) -> Json | None:
    """The detail of a rescreen entry, or None if it would say nothing new."""
    heads = log.heads(memory)
    if not (heads.provenance and heads.epistemic) or status_of(heads) == "erased":
        return None
    if measured.content != log.stored(memory)["content"]:
        raise NotReady("the text that was scored is not the one that was signed")
    before, signals = heads.epistemic.state["screen"], []
    # The baseline and the judge spoke of the write in its time, and are not asked again.
    if before != CLEAN:
        first = next(row for row in log.history(memory) if row["kind"] == "screen")
        signals = first["detail"]["signals"]
    anomalies = list(baseline.SIGNALS) if baseline.is_alarming(signals) else []
    measured = replace(measured, anomalies=anomalies)
    about = heads.provenance.state["trust"], log.tenant.rules
    screen = screen_of(measured, *about)
    if screen["finding"] == SUSPECT and judge.REFUSED in signals:
        screen = screen_of(replace(measured, judge_refused=True), *about)
    return screen if changes_screen(screen, heads.epistemic.state) else None
