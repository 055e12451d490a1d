"""The quarantine, for the people who review it."""

from memfw.reviewer.case import Altered, Case
from memfw.reviewer.incidents import Exposure, Incidents, Lineage, Reach
from memfw.reviewer.quarantine import Quarantine
from memfw.reviewer.rescreening import Rescreening, Rescreens

__all__ = ["Altered", "Case", "Exposure", "Lineage", "Reach", "Rescreening", "Reviewer"]


class Reviewer(Quarantine, Incidents, Rescreens):
    """Made by `memfw.connect_reviewer`. Unlike an application, it reads quarantined text."""
