"""A model's files are checked by hash, and no byte is downloaded without need."""

import pytest

from memfw.models.pinned import EMBEDDERS, MINILM_FILE, SHA256, WEIGHTS
from tests.recall.hub import Hub, serving
from tests.support import wait_until

TOKENIZER, OWN_FILE = "tokenizer.json", "onnx/model.onnx"
DEFAULT, OWN = "minilm()", "OnnxEmbedder('some/model')"
IMPORTS = "from memfw.models.embedders import OnnxEmbedder, minilm\n"
WORKS = "(1, 384)\n"


@pytest.fixture
def hub(model_folder, tmp_path):
    tokenizer, model = ((model_folder / name).read_bytes() for name in (TOKENIZER, OWN_FILE))
    files = {TOKENIZER: tokenizer, MINILM_FILE: model, OWN_FILE: model}
    with serving(Hub(files, tmp_path / "models")) as hub:
        yield hub


def embedding(embedder):
    return "-c", f"{IMPORTS}print({embedder}.embed(['tea']).shape)"


def half_zeroed(data):
    return data[: len(data) // 2].ljust(len(data), b"\0")


def damage(hub, file):
    (path,) = hub.cached(f"snapshots/*/{file}")
    path.write_bytes(half_zeroed(path.read_bytes()))
    hub.sent.clear()
    return path


@pytest.mark.parametrize(
    ("embedder", "file"), [(DEFAULT, MINILM_FILE), (OWN, OWN_FILE), (OWN, TOKENIZER)]
)
def test_a_damaged_download_is_refused_and_not_kept(hub, embedder, file):
    hub.damaged[file] = half_zeroed(hub.files[file])
    last = hub.run(*embedding(embedder)).splitlines()[-1]
    assert f"Unavailable: cannot fetch {file} of" in last
    assert "does not have the hash" in last
    assert not hub.cached(f"blobs/{hub.etag(file)}*")


@pytest.mark.parametrize("embedder", [DEFAULT, *(f"OnnxEmbedder({name!r})" for name in EMBEDDERS)])
def test_a_pinned_model_is_not_taken_on_the_word_of_the_hub(hub, embedder):
    hub.files[TOKENIZER] += b"\n"
    assert "does not have the hash" in hub.run(*embedding(embedder))


def test_each_named_embedder_has_the_hashes_of_both_its_files():
    for pinned in EMBEDDERS.values():
        assert SHA256[pinned.revision].keys() == {TOKENIZER, WEIGHTS}


@pytest.mark.parametrize(("embedder", "file"), [(DEFAULT, MINILM_FILE), (OWN, OWN_FILE)])
def test_a_file_damaged_in_the_cache_is_fetched_again_or_named(hub, embedder, file):
    assert hub.run(*embedding(embedder)).endswith(WORKS)
    path = damage(hub, file)
    offline = hub.run(*embedding(embedder), HF_HUB_OFFLINE="1")
    assert f"Unavailable: {path} is damaged, and cannot fetch" in offline
    assert hub.run(*embedding(embedder)).endswith(WORKS)
    assert path.read_bytes() == hub.files[file]
    assert hub.run(*embedding(embedder)) == WORKS
    assert hub.sent == [(file, 0)]


def test_a_damaged_copy_in_a_cache_without_links_is_replaced(hub):
    hub.run(*embedding(DEFAULT))
    (path,) = hub.cached(f"snapshots/*/{MINILM_FILE}")
    path.resolve().replace(path)
    damage(hub, MINILM_FILE)
    assert hub.run("-c", f"{IMPORTS}minilm().load_soon()") == ""
    assert hub.sent == []  # a download in the background would keep the command from ending
    assert hub.run(*embedding(DEFAULT)).endswith(WORKS)
    assert path.read_bytes() == hub.files[MINILM_FILE]


def test_a_mirror_that_states_no_hash_serves(hub):
    hub.etags = {TOKENIZER: "5f3a-1", OWN_FILE: "5f3a-2"}
    assert hub.run(*embedding(OWN)).endswith(WORKS)


def test_an_etag_cannot_name_a_file_outside_the_cache(hub):
    hub.etags[TOKENIZER] = "../../elsewhere"
    assert "ETag cannot name a file" in hub.run(*embedding(DEFAULT))


@pytest.mark.parametrize("spoiled", [False, True])
def test_a_killed_download_carries_on_and_leaves_nothing(hub, spoiled):
    hub.stall_at = 15_000_000
    partial = f"blobs/{hub.etag(MINILM_FILE)}.incomplete"
    with hub.start(*embedding(DEFAULT)) as process:
        try:
            wait_until(lambda: any(path.stat().st_size > 1e7 for path in hub.cached(partial)))
        finally:
            process.kill()
    (path,) = hub.cached(partial)
    kept = path.stat().st_size
    path.with_suffix(".0a1b2c3d.incomplete").touch()  # as the hub's client leaves them
    if spoiled:
        path.write_bytes(bytes(kept))
    hub.stall_at, hub.sent = None, []
    assert hub.run(*embedding(DEFAULT)).endswith(WORKS)
    assert [start for _, start in hub.sent] == ([kept, 0] if spoiled else [kept])
    assert not hub.cached("blobs/*.incomplete")


def test_processes_that_start_together_download_once(hub):
    processes = [hub.start(*embedding(DEFAULT)) for _ in range(2)]
    assert all(process.communicate()[0].endswith(WORKS) for process in processes)
    assert hub.sent == [(TOKENIZER, 0), (MINILM_FILE, 0)]


def test_only_a_command_that_embeds_downloads(hub, tenant):
    def run(*command):
        return hub.run("-m", "memfw", *command, MEMFW_CREDENTIALS=str(tenant.folder))

    with tenant.connect() as store:
        store.remember("I like tea.", source="user")
    assert "I like tea." in run("list")
    assert "verified" in run("verify")
    assert hub.sent == []
    assert "I like tea." in run("recall", "tea")
    assert hub.sent == [(TOKENIZER, 0), (MINILM_FILE, 0)]
