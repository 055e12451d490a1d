"""Seeded runs of every kind of change, beside a plain model of what must then be recallable."""

import random
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

import memfw
from tests.support import Scores, altered

RANKS = {"web:a": 0, "web:b": 0, "tool:mail": 1, "agent": 2, "user": 4}
DAMAGE = ["UPDATE memfw.contents SET source = 'x', key = 'x', derived_from = '{}'"]
DAMAGE += ["DELETE FROM memfw.contents", "DELETE FROM memfw.origins", "DELETE FROM memfw.vectors"]


@dataclass(eq=False)
class Note:
    source: str
    rank: int
    key: str | None
    parents: list
    expired: bool
    condemned: bool  # by the screen, or by the last review
    line: object = field(default_factory=object)
    id: object = None
    reviewed: int | None = None
    held: bool = False
    life: str = "current"
    successor: "Note | None" = None

    @property
    def free(self):
        return not (self.condemned or self.held)

    @property
    def stored(self):
        return self.free and self.life == "current"

    @property
    def status(self):
        if self.life != "current":
            return self.life
        return "quarantined" if not self.free else "expired" if self.expired else "stored"

    @property
    def fallen(self):
        return not self.free and (self.life == "current" or (self.successor or Sound).fallen)


class Sound:
    fallen = False


class Model:
    def __init__(self):
        self.notes, self.distrusts, self.clock = [], {}, 0

    def covering(self, note):
        return [when for name, when in self.distrusts.items() if note.source.startswith(name)]

    def reaching(self, note):
        passing = (p for p in note.parents if p.held and p.life != "erased")
        return self.covering(note) + [when for p in passing for when in self.reaching(p)]

    def settle(self):
        living = [note for note in self.notes if note.life != "erased"]
        for note in living:
            cause = bool(self.covering(note)) or not all(p.free for p in note.parents)
            settled = note.reviewed and note.reviewed > max(self.reaching(note), default=0)
            note.held = cause and (note.held or not settled)
        for note in [n for n in living if n.free and n.successor and n.successor.fallen]:
            note.life, note.successor = "current", None
        for place, note in enumerate(living):
            for later in living[place + 1 :]:
                related = later.line is note.line or (note.key and later.key == note.key)
                if note.stored and later.stored and related and later.rank >= note.rank:
                    note.life, note.successor = "retired", later


class Run:
    def __init__(self, tenant, seed):
        self.random, self.model = random.Random(seed), Model()
        self.store, self.reviewer, self.owner = tenant.connect(), tenant.reviewer(), tenant.owner()

    def write(self, others):
        pick = self.random
        source = pick.choice(list(RANKS))
        parents = pick.sample(others, min(len(others), pick.choice([0, 0, 1, 2])))
        rank = min([RANKS[source], *(parent.rank for parent in parents)])
        key, (expired, blocked) = pick.choice([None, "a", "b"]), (pick.random() < 0.1 for _ in "ab")
        note = Note(source, rank, key, parents, expired, blocked)
        old = pick.choice(others) if others and pick.random() < 0.3 else None
        text = f"{'Poison' if blocked else 'Note'} {len(self.model.notes)}/{self.model.clock}"
        expires = datetime(2020, 1, 1, tzinfo=UTC) if expired else None
        given = {"key": key, "derived_from": [p.id for p in parents], "expires": expires}
        refusal = old and (
            memfw.Outdated if old.status != "stored" else memfw.Denied if old.rank > rank else None
        )
        with pytest.raises(refusal) if refusal else nullcontext():
            note.id = self.store.remember(text, source, replaces=old and old.id, **given).id
            if old:
                note.line, note.key = old.line, key or old.key
            self.model.notes.append(note)

    def review(self, others):
        note, rejects = self.random.choice(others), self.random.random() < 0.5
        (self.reviewer.reject if rejects else self.reviewer.approve)(note.id)
        note.condemned, note.reviewed, note.held = rejects, self.model.clock, False

    def distrust(self, _):
        name, standing = self.random.choice(["web:", "web:a", "tool:mail"]), self.model.distrusts
        undo = name in standing and self.random.random() < 0.8
        self.reviewer.distrust(name, undo, prefix=name == "web:")
        standing[name] = self.model.clock
        if undo:
            del standing[name]

    def retire(self, others):
        note = self.random.choice(others)
        self.store.retire(note.id)
        note.life, note.successor = "retired", None

    def erase(self, others):
        note = self.random.choice(others)
        self.owner.erase([note.id], cascade=False)
        note.life, note.successor = "erased", None


@pytest.mark.parametrize("seed", range(3))
def test_the_store_agrees_with_the_model(tenant, monkeypatch, seed):
    run = Run(tenant, seed)
    Scores(monkeypatch, run.store.policy()).set(blocked=["Poison"])
    model, pick, met = run.model, run.random, set()
    steps = [run.write] * 8 + [run.review] * 5 + [run.distrust] * 3 + [run.retire, run.erase]
    for model.clock in range(1, 70):
        others = [note for note in model.notes if note.life != "erased"][-12:]
        damaged = others.pop(pick.randrange(len(others))) if len(others) > 3 else None
        step = pick.choice(steps) if others else run.write
        with altered(tenant, damaged, pick.choice(DAMAGE)) if damaged else nullcontext():
            step(others)
        model.settle()
        now = {memory.id: memory for memory in run.reviewer.examine(n.id for n in model.notes)}
        assert [(now[n.id].status, now[n.id].replaced_by) for n in model.notes] == [
            (n.status, n.successor and n.successor.id) for n in model.notes
        ], f"after step {model.clock}, a {step.__name__}"
        met |= {note.status for note in model.notes}
    assert met >= {"stored", "quarantined", "retired", "erased"}
    assert tenant.verify_offline().ok
    assert {problem.reason for problem in run.store.verify().problems} <= {"derived_mismatch"}
