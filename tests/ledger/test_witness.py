import pytest

from memfw._core.account.credentials import Credentials
from memfw._core.proofs.log_verifier import LogVerifier
from memfw_pl.ledger.checkpoint import Checkpoint


def note(generation, size):
    return Checkpoint("memfw/acme", generation, size, bytes(32), (bytes(68),)).note


@pytest.mark.parametrize(
    ("generation", "size", "lags"), [(1, 9, True), (1, 10, False), (2, 5, False), (0, 50, True)]
)
def test_a_standby_lags_by_generation_and_then_by_size(generation, size, lags, tmp_path):
    witness = LogVerifier(Credentials(tmp_path, "acme", "app", "", False, "0" * 64, []))
    log = {"standby": True, "size": size, "checkpoint": note(generation, size)}
    assert witness._lags(log, note(1, 10)) is lags
