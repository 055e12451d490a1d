"""The quarantine, for the people who review it."""

from memfw.reviewer.case import Altered, Case
from memfw.reviewer.incidents import Exposure, Incidents, Lineage, Reach
from memfw.reviewer.rescreening import Rescreening, Rescreens
from memfw.reviewer.secrets import Holder, Secrets

__all__ = ["Altered", "Case", "Exposure", "Holder", "Lineage", "Reach", "Rescreening", "Reviewer"]


class Reviewer(Secrets, Incidents, Rescreens):
    """Made by `memfw.connect_reviewer`. Unlike an application, it reads quarantined text."""
