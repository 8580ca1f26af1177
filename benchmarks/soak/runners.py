"""The runners and watchers. Each `turn` sends one request and records the answer."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import configsvc
from benchmarks.soak.clients import Client, Failed, refusals
from benchmarks.soak.cluster import Cluster
from benchmarks.soak.oracle import ENVIRONMENT, GUEST, MANY, NO_SUCH_CUSTOMER, SELECTIONS, Selection
from benchmarks.soak.records import REPLICAS, Answer

_PINNED = 12
"""Some fetches of the usual contexts name one of the first revisions. They are few, so that the caches fill early."""


class Runner(Client):
    def turn(self) -> None:
        selection = self.select()
        pushed = [push.outcome for push in self.records.pushes[:_PINNED] if isinstance(push.outcome, int)]
        at = (
            self.chance.choice([1, *pushed])
            if selection in (*SELECTIONS, GUEST) and self.chance.random() < 0.1
            else None
        )
        with self.attempt(selection.has_secrets) as start:
            revision, values = self.fetch(selection, at)
            self.records.answers.append(Answer(self.name, selection, start, self.cluster.now(), revision, values, at))

    def select(self) -> Selection:
        return self.chance.choice(MANY if self.chance.random() < 0.2 else SELECTIONS)

    def fetch(self, selection: Selection, at: int | None) -> tuple[int | None, Mapping[str, Any]]:
        raise NotImplementedError


class HttpRunner(Runner):
    pause = 0.003

    def fetch(self, selection: Selection, at: int | None) -> tuple[int | None, Mapping[str, Any]]:
        body = self.http(self.chance.choice(REPLICAS), context_path(selection, at=at)).body
        return body["revision"], body["values"]


class GuestRunner(HttpRunner):
    """Fetches for a customer that comes and goes. Its refusal is an answer too, and must be as fresh as any."""

    pause = 0.05

    def select(self) -> Selection:
        return GUEST

    def fetch(self, selection: Selection, at: int | None) -> tuple[int | None, Mapping[str, Any]]:
        try:
            return super().fetch(selection, at)
        except Failed as failed:
            if failed.codes != (NO_SUCH_CUSTOMER["refused"],):
                raise
        return at, NO_SUCH_CUSTOMER


class SdkRunner(Runner):
    pause = 0.05

    def fetch(self, selection: Selection, at: int | None) -> tuple[int | None, Mapping[str, Any]]:
        """Fetch with a timeout that is shorter than many of the outages."""
        context = configsvc.fetch(ENVIRONMENT, **selection._asdict(), at=at, environ=self.environ(), timeout=3)
        return context.revision, dict(context)


class DatabaseRunner(SdkRunner):
    pause = 0.2

    def environ(self) -> dict[str, str]:
        return super().environ() | self.cluster.without_a_server


class CtxRunner(Runner):
    pause = 0.5

    def fetch(self, selection: Selection, at: int | None) -> tuple[int | None, Mapping[str, Any]]:
        flags = [f"--{name}={value}" for name, value in (selection._asdict() | {"at": at}).items() if value]
        printed = self.ctx("export", f"--env={ENVIRONMENT}", "--format=json", "--reveal", "--timeout=3", *flags)
        return at, json.loads(printed)


class Watcher(Client):
    pause = 0.05

    def __init__(self, cluster: Cluster, token: str, seed: int, selection: Selection) -> None:
        super().__init__(cluster, token, seed)
        self.selection = selection
        self.records.watchers.append(self.name)

    def turn(self) -> None:
        with self.attempt(self.selection.has_secrets) as start:
            try:
                revision, values = self.next()
            except Failed as failed:
                if failed.codes == ("unauthenticated",) and self.cluster.is_over:
                    return
                raise
            self.records.answers.append(Answer(self.name, self.selection, start, self.cluster.now(), revision, values))

    def next(self) -> tuple[int | None, Mapping[str, Any]]:
        raise NotImplementedError


class HttpWatcher(Watcher):
    _etag: str | None = None
    _values: Mapping[str, Any]

    def next(self) -> tuple[int, Mapping[str, Any]]:
        """Wait for the next answer, from either replica. A 304 is recorded as the values that it confirms."""
        body, headers = self.http(self.chance.choice(REPLICAS), context_path(self.selection, wait=50), etag=self._etag)
        if body:
            self._etag, self._values = headers["etag"], body["values"]
        return int(headers["ctx-revision"]), self._values


class SdkWatcher(Watcher):
    _contexts: Iterator[configsvc.Context] | None = None

    def next(self) -> tuple[int | None, Mapping[str, Any]]:
        options = {**self.selection._asdict(), "interval": 1, "timeout": 3, "environ": self.environ()}
        watch, self._contexts = self._contexts, None
        is_new = watch is None
        watch = watch or configsvc.watch(ENVIRONMENT, **options)
        try:
            with refusals():
                context = next(watch)
        except Failed as failed:
            if not is_new:  # A watch must survive any outage.
                failed.status = f"the watch ended: {failed.status}"
            raise
        self._contexts = watch
        return context.revision, dict(context)


def context_path(selection: Selection, **others: int | None) -> str:
    query = {name: value for name, value in (selection._asdict() | others).items() if value}
    return f"environments/{ENVIRONMENT}/context?{urlencode(query)}"
