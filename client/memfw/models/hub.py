"""Files of a Hugging Face repository, kept in the hub's cache and checked by hash before use."""

import hashlib
import os
import re
import sys
from pathlib import Path

from memfw.errors import Unavailable
from memfw.models.pinned import SHA256


class NotOffered(Unavailable):
    """The hub has no such file, or cannot be asked."""


class Repository:
    def __init__(self, name: str, revision: str | None) -> None:
        self._name, self._revision = name, revision
        self._folder = f"models--{name.replace('/', '--')}"
        self._pinned = SHA256.get(revision or "", {})
        self._checked: dict[str, Path] = {}

    def has(self, file: str) -> bool:
        """Whether the cache has it undamaged. It is read once, at the first call that finds it."""
        if (
            file not in self._checked
            and (path := self._cached(file))
            and self._is_intact(file, path)
        ):
            self._checked[file] = path
        return file in self._checked

    def fetch(self, file: str) -> Path:
        damaged = None
        try:
            if not self.has(file):
                damaged = self._cached(file)
                why = f"again, as {damaged} is damaged" if damaged else "once"
                print(f"memfw: fetching {file} of {self._name}, {why}", file=sys.stderr)
                self._checked[file] = self._download(file, damaged)
        except Exception as error:  # the hub's client raises those of several libraries
            kind = NotOffered if isinstance(error, NotOffered) and not damaged else Unavailable
            damage = f"{damaged} is damaged, and " if damaged else ""
            raise kind(f"{damage}cannot fetch {file} of {self._name}: {error}") from error
        return self._checked[file]

    def _cached(self, file: str) -> Path | None:
        if self._pinned:  # importing the hub's client takes 0.1 s
            path = _cache() / self._folder / "snapshots" / str(self._revision) / file
            return path if os.access(path, os.R_OK) else None
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self._name, file, revision=self._revision)
        return Path(found) if isinstance(found, str) else None

    def _is_intact(self, file: str, path: Path) -> bool:
        # The cache links each file to a blob, which is named by the hash that the hub stated.
        stated = path.readlink().name if path.is_symlink() else ""
        return _matches(path, self._pinned.get(file, stated))

    def _download(self, file: str, damaged: Path | None) -> Path:
        """We fill the blob, because the hub's client neither resumes one nor checks it."""
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
        from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]

        url = hf_hub_url(self._name, file, revision=self._revision)
        try:
            stated = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:
            raise NotOffered(str(error)) from error
        if not (etag := stated.etag) or not re.fullmatch(r"\w[\w.:=+-]*", etag):
            raise Unavailable(f"the hub's ETag cannot name a file: {etag!r:.80}")
        expected = self._pinned.get(file, etag)
        blob = _cache() / self._folder / "blobs" / etag
        lock = _cache() / ".locks" / self._folder / f"{etag}.lock"  # the client's own
        for path in (blob, lock):
            path.parent.mkdir(parents=True, exist_ok=True)
        with WeakFileLock(lock):
            if not (blob.exists() and _matches(blob, expected)):
                _fill(blob, url, stated.size, expected)
            if damaged and damaged.exists() and not _matches(damaged, expected):
                damaged.unlink()  # a copy, where the cache has no links
        path = Path(str(hf_hub_download(self._name, file, revision=self._revision)))  # links it
        if not self._is_intact(file, path):
            raise Unavailable(f"{path} changed while it was fetched")
        return path


def _cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def _fill(blob: Path, url: str, size: int | None, expected: str) -> None:
    """Download to one partial file, from where an earlier attempt stopped."""
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    for leftover in blob.parent.glob(f"{blob.name}.*.incomplete"):  # of the client, when killed
        leftover.unlink()
    partial = blob.with_name(f"{blob.name}.incomplete")
    if partial.exists() and partial.stat().st_size > (size or 0):
        partial.unlink()
    with partial.open("ab") as file:
        kept = file.tell()
        http_get(url, file, resume_size=kept, headers=build_hf_headers(), expected_size=size)
    if _matches(partial, expected):
        partial.replace(blob)
        return
    partial.unlink()
    if not kept:
        raise Unavailable(f"what the hub sent does not have the hash {expected}")
    _fill(blob, url, size, expected)  # the damage may have been in the part that was kept


def _matches(path: Path, expected: str) -> bool:
    """An ETag that is no SHA-256 or SHA-1 says nothing about the content, so anything passes."""
    if re.fullmatch("[0-9a-f]{64}", expected):
        return _digest(path, "sha256") == expected
    if re.fullmatch("[0-9a-f]{40}", expected):
        # For a small file the hub states Git's hash, and some mirrors the plain one.
        as_git = b"blob %d\0" % path.stat().st_size
        return any(_digest(path, "sha1", header) == expected for header in (as_git, b""))
    return True


def _digest(path: Path, algorithm: str, header: bytes = b"") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header)).hexdigest()
