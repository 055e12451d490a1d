"""A word index that another tokeniser made, as after an upgrade of memfw or of its Python."""

import runpy
import unicodedata

import pytest

from memfw_pl.search import words as tokeniser
from tests.support import ATTACK, one, texts

NOTE = "The ferry to Lerwick leaves at dawn."


@pytest.fixture
def note(tenant, store):
    memory = store.remember(NOTE, source="user")
    tenant.tamper("UPDATE memfw.words SET word = 'ler' WHERE {mine} AND word = 'lerwick'")
    assert store.verify().reason == "derived_mismatch"
    tenant.tamper("UPDATE memfw.contents SET index_version = '1/13.0.0' WHERE {mine}")
    return memory


def words(tenant):
    query = "SELECT ARRAY(SELECT word FROM memfw.words WHERE tenant = %s)"
    return one(tenant.sql("admin"), query, tenant.name)


def test_it_verifies_and_is_rebuilt_by_the_next_housekeeper(tenant, note):
    alone = tenant.connect_alone()
    assert (alone.verify().ok, alone.status()["unindexed"]) == (True, 1)
    assert "Unindexed: 1 " in tenant.cli("status").stdout
    assert texts(tenant.connect().recall("ferry")) == [NOTE]
    assert (alone.verify().ok, alone.status()["unindexed"]) == (True, 0)
    assert one(tenant.sql("app"), "SELECT text FROM memfw.recall('Lerwick')") == NOTE


def test_a_housekeeper_that_runs_once_rebuilds_it(tenant, note):
    assert tenant.cli("housekeeper", "--once").exit_code == 0
    assert tenant.connect_alone().status()["unindexed"] == 0


def test_another_unicode_version_is_another_tokeniser(monkeypatch):
    monkeypatch.setattr(unicodedata, "unidata_version", "99.0.0")
    assert runpy.run_path(tokeniser.__file__)["VERSION"] != tokeniser.VERSION


def test_another_major_version_has_other_stemmers(tenant, store):
    store.remember(NOTE)
    admin = tenant.sql("admin")
    query = "SELECT index_version FROM memfw.contents WHERE tenant = %s"
    major = admin.info.server_version // 10000
    assert one(admin, query, tenant.name).endswith(f"/{major}")
    tenant.tamper("UPDATE memfw.contents SET index_version = '2/14.0.0/9' WHERE {mine}")
    assert store.verify().ok


def test_no_word_outlives_its_memory(tenant, store, note):
    assert store.retire(note.id).status == "retired"
    assert words(tenant) == []
    assert store.verify().ok


def test_a_rebuild_indexes_no_quarantined_text(tenant, store):
    store.remember(ATTACK)
    tenant.tamper("UPDATE memfw.contents SET index_version = '1/13.0.0' WHERE {mine}")
    assert tenant.connect().status()["unindexed"] == 0
    assert words(tenant) == []
