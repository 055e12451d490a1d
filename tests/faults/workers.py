"""The processes that get killed. They fork from one that has loaded the model, to start quickly."""

import itertools
import json
import os
import random
import time

import memfw
from memfw.cli import main
from memfw.models.embedders import minilm

if os.environ.get("MEMFW_WORKERS"):
    minilm().embed(["Load the model before the fork."])


def serve(home, credentials):
    os.environ["MEMFW_HOME"] = str(home)
    main(["housekeeper", str(credentials)])


def write(home, credentials, journal, name):
    """Note each call in `journal` before it is made, and again once it is acknowledged.

    An outage is the only error allowed: any other ends the process, which the test notices.
    """
    os.environ["MEMFW_HOME"] = str(home)
    chance, memories = random.Random(name), []
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def note(event, **fields):
        os.write(descriptor, json.dumps({"event": event, **fields}).encode() + b"\n")

    store = _retried(memfw.connect, credentials=credentials)
    for number in itertools.count():
        kind = chance.choice(["write", "keyed", "outcome"]) if memories else "write"
        if kind == "outcome":
            memory = chance.choice(memories[-3:])
            note("outcome tried", id=memory)
            try:
                store.outcome(memory, chance.choice([1, -1]))
            except memfw.Unavailable:
                continue  # it may have counted, so it cannot be repeated
            note("outcome done", id=memory)
        else:
            text = f"Parcel {number} of van {name} arrived."
            key = journal.name if kind == "keyed" else None
            note("write tried", text=text, key=key)
            memory = str(_retried(store.remember, text, source="user", key=key).id)
            note("write done", text=text, key=key, id=memory)
            memories += [] if key else [memory]


def _retried(call, *arguments, **options):
    while True:
        try:
            return call(*arguments, **options)
        except memfw.Unavailable:
            time.sleep(0.05)
