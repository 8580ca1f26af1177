"""The editors. Each `turn` reads a slot's count from the head, pushes that count plus one, and records the result."""

import json
from collections.abc import Callable
from contextlib import closing
from itertools import count
from threading import Lock

from benchmarks.soak import oracle
from benchmarks.soak.clients import Client, Failed, refusals
from benchmarks.soak.records import REFUSED, REPLICAS, UNAVAILABLE, UNKNOWN, Push
from configsvc.commands.shared.stores import Stores
from configsvc.model.revisions import Authorship

_NUMBERS = count(1)
_FLOOR = Lock()
"""A pull and a push are so slow that `ctx` would lose every race. While it holds this lock, no other edit starts."""


class Editor(Client):
    pause = 1.0

    def turn(self) -> None:
        with _FLOOR:
            slot = self.chance.choice(list(oracle.SLOTS))
        with self.attempt():
            self.edit(slot)

    def edit(self, slot: str) -> None:
        raise NotImplementedError

    def push(self, slot: str, send: Callable[[str], int | str]) -> None:
        """Record a push. `send` takes the message and returns the revision. A lost race is not a failure."""
        message, start = f"edit {next(_NUMBERS)} of {slot}", self.cluster.now()
        outcome: int | str = UNKNOWN
        self.cluster.pushing.set()
        try:
            with refusals():
                outcome = send(message)
        except Failed as failed:
            if self.lost_a_race(failed):
                outcome = REFUSED
            else:
                outcome = UNKNOWN if self.leaves_in_doubt(failed) else REFUSED
                failed.codes = tuple(code for code in failed.codes if code != "no-reply")
                raise
        finally:
            self.records.pushes.append(Push(self.name, message, slot, start, self.cluster.now(), outcome))

    def lost_a_race(self, failed: Failed) -> bool:
        return failed.codes == ("head-moved",) and failed.status != UNAVAILABLE

    def leaves_in_doubt(self, failed: Failed) -> bool:
        return "may or may not have been carried out" in failed.said


class HttpEditor(Editor):
    def edit(self, slot: str) -> None:
        replica = self.chance.choice(REPLICAS)
        head = self.http(replica, "head").body["head"]["revision"]
        digest = self.http(replica, f"revisions/{head}/tree").body["documents"][oracle.SLOTS[slot]]
        text = self.http(replica, f"revisions/{head}/contents", {"hashes": [digest]}).body["contents"][digest]
        body = {"parent": head, "changes": oracle.documents(slot, oracle.edits_in(text) + 1)}
        self.push(slot, lambda m: self.http(replica, "revisions", body | {"message": m}).body["head"]["revision"])

    def leaves_in_doubt(self, failed: Failed) -> bool:
        return True  # The database may have gone while it committed.


class SdkEditor(Editor):
    def edit(self, slot: str) -> None:
        with closing(Stores(self.environ(), None, timeout=3)) as stores:
            store = stores.store
            head = store.revision("head").number
            digest = store.tree(head)[oracle.SLOTS[slot]]
            edited = oracle.documents(slot, oracle.edits_in(store.contents(head, [digest])[digest].decode()) + 1)
            changes = {path: text.encode() if text else None for path, text in edited.items()}
            self.push(slot, lambda message: store.push(head, changes, Authorship("", message)).revision.number)


class CtxEditor(Editor):
    pause = 3.0
    _is_alone = False

    def turn(self) -> None:
        self._is_alone = not self._is_alone
        if self._is_alone:
            with _FLOOR, self.attempt():
                self.edit(self.chance.choice(list(oracle.SLOTS)))
        else:
            super().turn()

    def edit(self, slot: str) -> None:
        folder = self.cluster.folder / "workspace"
        folder.mkdir(exist_ok=True)
        self.ctx("pull", "--overwrite", folder=folder)
        edits = oracle.edits_in((folder / oracle.SLOTS[slot]).read_text())
        for path, text in oracle.documents(slot, edits + 1).items():
            if text is None:
                (folder / path).unlink()
            else:
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_text(text)

        def send(message: str) -> int | str:
            """There is nothing new to push if another editor has just made the same edit."""
            told = json.loads(self.ctx("push", "-m", message, "--format=json", folder=folder))
            return told["revision"] if told["new"] else REFUSED

        self.push(slot, send)

    def lost_a_race(self, failed: Failed) -> bool:
        return failed.status == "exit status 1" and "`ctx pull`" in failed.said
