"""Hold the requests that wait for a change, and wake only those whose answer or token has changed.

Requests for the same thing share one Watch, which is checked once. An idle watch costs nothing: one loop polls each
project's state and the time of its next stage, and others go through the watched secrets and the contexts with job
state in turn, at a fixed rate.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Coroutine, Hashable
from itertools import islice
from typing import Any

from configsvc.model.access import Token
from configsvc.model.problems import Refusal
from configsvc.server.auth.tokens import require_active
from configsvc.server.fetch.evaluation import Answer, Fetch
from configsvc.server.fetch.response_cache import ResponseCache
from configsvc.server.fetch.rollouts import Stages
from configsvc.server.fetch.sources import Sources
from configsvc.server.fetch.targets import ReadTarget
from configsvc.server.http.replies import unavailable
from configsvc.server.http.request_context import RequestContext
from configsvc.server.logs import log
from configsvc.server.settings import WATCHED_SECRETS_A_SECOND
from configsvc.server.state_tracker import ProjectState, StateTracker

POLL_SECONDS = 0.05
_CONCURRENT_CHECKS = 100
_JOB_STATE_SECONDS = 0.25
_JOB_STATES_A_POLL = 50

_Woken = asyncio.Future[Answer | None]


class _Watch:
    """The requests that wait for one answer to change."""

    __slots__ = ("answer", "fetch", "waiting")

    def __init__(self, fetch: Fetch, answer: Answer) -> None:
        self.fetch = fetch
        self.answer = answer
        self.waiting: set[_Woken] = set()


class _Project:
    def __init__(self, state: ProjectState) -> None:
        self.state = state
        self.watches: set[_Watch] = set()
        self.by_token: dict[tuple[str, Token], set[_Woken]] = {}
        self.stages: set[Stages] = set()
        """The stages of rollouts that the watches' answers have had since all were last checked."""

    def follow_stages(self, answer: Answer) -> None:
        if answer.in_force:
            self.stages.add(answer.in_force.stages)


class Watchers:
    def __init__(self, state_tracker: StateTracker, cache: ResponseCache, sources: Sources, limit: int) -> None:
        self._state_tracker = state_tracker
        self._cache = cache
        self._sources = sources
        self._limit = limit
        self._projects: dict[str, _Project] = {}
        self._watches: dict[Hashable, _Watch] = {}
        self._by_secret: OrderedDict[ReadTarget, dict[int, set[_Watch]]] = OrderedDict()
        """The watches by the secrets that they hold and the fingerprint of each. The first is read next."""
        self._with_job_state: OrderedDict[_Watch, None] = OrderedDict()
        self._is_polling_job_state = False
        self._due: OrderedDict[_Watch, None] = OrderedDict()
        self._checkers = 0
        self._is_polling_secrets = False
        self._tasks: set[asyncio.Task[None]] = set()
        self.count = 0
        self.is_closing = False

    async def wait(
        self, state: ProjectState, request_context: RequestContext, fetch: Fetch, answer: Answer, seconds: float
    ) -> tuple[Answer, bool]:
        """Wait until the answer may have changed, the time is up, the client leaves or the server stops.

        Return the latest answer, and whether it is a new one that this token may get. If not, the caller fetches again.
        """
        if self.count >= self._limit:
            message = f"This worker has reached its limit of {self._limit} waiting requests."
            raise unavailable("too-many-watchers", message, "Try again, or raise CTX_SERVER_WATCHERS.")
        loop, disconnected = asyncio.get_running_loop(), request_context.disconnection()
        woken = loop.create_future()
        if not (project := self._projects.get(state.project)):
            project = self._projects[state.project] = _Project(state)
            self._start(self._poll_state(project))
        if state.row != project.state.row:  # The poller has yet to see this state, or has dealt with a later one.
            await asyncio.sleep(min(seconds, POLL_SECONDS))
            return answer, False
        assert request_context.credential
        key, token = (fetch.key, answer.etag), (request_context.token_hash, request_context.credential)
        if not (watch := self._watches.get(key)):
            watch = self._watches[key] = _Watch(fetch, answer)
            project.watches.add(watch)
            self._index(watch)
        watch.waiting.add(woken)
        project.follow_stages(answer)
        project.by_token.setdefault(token, set()).add(woken)

        def leave(_: object = None) -> None:
            _wake(woken)

        timer = loop.call_later(seconds, leave)
        disconnected.add_done_callback(leave)
        self.count += 1
        try:
            if new := await woken:
                require_active(token[1])
            return new or watch.answer, new is not None
        finally:
            self.count -= 1
            timer.cancel()
            disconnected.remove_done_callback(leave)
            _remove(project.by_token, token, woken)
            watch.waiting.remove(woken)
            if not watch.waiting:
                del self._watches[key]
                project.watches.remove(watch)
                self._unindex(watch)

    def release(self) -> None:
        self.is_closing = True
        for watch in self._watches.values():
            _wake(*watch.waiting)

    async def _poll_state(self, project: _Project) -> None:
        name = project.state.project
        try:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                try:
                    state = await self._state_tracker.current(name)
                except Exception:
                    state = None  # Each request reports the failure itself.
                if not project.watches:
                    return
                if not (state and state.row == project.state.row):
                    self._changed(project, state)
                elif not all(stages.hold_at(self._cache.clock()) for stages in project.stages):
                    self._check_all(project)
        finally:
            del self._projects[name]

    def _changed(self, project: _Project, state: ProjectState | None) -> None:
        has_new_access = state and state.row.stamp != project.state.row.stamp
        for (token_hash, token), waiting in project.by_token.items():
            # A bearer that is not in the table is checked again whenever access has changed.
            if not state or (has_new_access and state.access.tokens.get(token_hash) != token):
                _wake(*waiting)
        if state:
            project.state = state
            self._check_all(project)

    def _check_all(self, project: _Project) -> None:
        project.stages.clear()
        self._check(project.watches)

    async def _poll_secrets(self) -> None:
        while self._by_secret:
            target = next(iter(self._by_secret))
            self._by_secret.move_to_end(target)
            self._start(self._check_secret(target))
            self._sources.polls.cycle_seconds = len(self._by_secret) / WATCHED_SECRETS_A_SECOND
            await asyncio.sleep(1 / WATCHED_SECRETS_A_SECOND)
        self._sources.polls.cycle_seconds, self._is_polling_secrets = 0, False

    async def _poll_job_state(self) -> None:
        while self._with_job_state:
            await asyncio.sleep(_JOB_STATE_SECONDS)
            # A slow store must not let these checks pile up, and keep other watches from theirs.
            watches = set(islice(self._with_job_state, max(0, _JOB_STATES_A_POLL - self._checkers)))
            for watch in watches:
                self._with_job_state.move_to_end(watch)
            self._check(watches)
        self._is_polling_job_state = False

    async def _check_secret(self, target: ReadTarget) -> None:
        current = await self._sources.poll(target)
        for fingerprint, watches in self._by_secret.get(target, {}).items():
            if current is None:  # Each request reports the failure itself.
                _wake(*(woken for watch in watches for woken in watch.waiting))
            elif fingerprint != current:
                self._check(watches)

    def _check(self, watches: set[_Watch]) -> None:
        self._due.update(dict.fromkeys(watches))
        for _ in range(min(len(self._due), _CONCURRENT_CHECKS - self._checkers)):
            self._checkers += 1
            self._start(self._check_due())

    async def _check_due(self) -> None:
        try:
            while self._due:
                watch, _ = self._due.popitem(last=False)
                if watch.waiting:
                    await self._check_one(watch)
                await asyncio.sleep(0)  # Fetches go on meanwhile.
        finally:
            self._checkers -= 1

    async def _check_one(self, watch: _Watch) -> None:
        project = self._projects[watch.fetch.request.project]
        state = project.state
        try:
            answer = await self._cache.answer(state, watch.fetch, None, watch.answer.etag, True, watch.answer)
            is_new = answer.etag != watch.answer.etag
            # `_changed` has dealt with the tokens of this state, so they need no other check if it is still current.
            is_current = is_new and await self._state_tracker.read_row(state.project) == state.row
        except Exception as failure:
            if not isinstance(failure, Refusal):
                log("fault", logging.ERROR, failure)
            _wake(*watch.waiting)
            return
        if is_new or answer.changes_at != watch.answer.changes_at:
            _wake(*watch.waiting, new=answer if is_current and answer.content else None)
        elif watch.waiting:
            self._unindex(watch)
            watch.answer = answer._replace(content=None)
            project.follow_stages(answer)
            self._index(watch)

    def _index(self, watch: _Watch) -> None:
        for target, fingerprint in watch.answer.secrets:
            self._by_secret.setdefault(target, {}).setdefault(fingerprint, set()).add(watch)
        if self._by_secret and not self._is_polling_secrets:
            self._is_polling_secrets = True
            self._start(self._poll_secrets())
        if watch.answer.job_state:
            self._with_job_state[watch] = None
            if not self._is_polling_job_state:
                self._is_polling_job_state = True
                self._start(self._poll_job_state())

    def _unindex(self, watch: _Watch) -> None:
        self._with_job_state.pop(watch, None)
        for target, fingerprint in watch.answer.secrets:
            _remove(self._by_secret[target], fingerprint, watch)
            if not self._by_secret[target]:
                del self._by_secret[target]

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def _remove(index: dict[Any, set[Any]], key: Hashable, item: Hashable) -> None:
    index[key].remove(item)
    if not index[key]:
        del index[key]


def _wake(*waiting: _Woken, new: Answer | None = None) -> None:
    for woken in waiting:
        if not woken.done():
            woken.set_result(new)
