"""The reports of one run, from its start to its end. Their details are built only when a report needs them."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Lock

from configsvc.commands.run.omissions import Omissions
from configsvc.commands.run.recorder import Recorder
from configsvc.commands.run.start import PreparedStart
from configsvc.model.data import Data
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.runs import RunDetails, RunReport
from configsvc.resolve.plan import Plan, rollouts_in
from configsvc.runner.tree.record import RunRecord
from configsvc.runner.tree.unrecorded import unrecorded_texts
from configsvc.runner.tree.variables import visible


class Recording:
    def __init__(self, recorder: Recorder, report: RunReport, details: RunDetails, is_repeat: bool = False) -> None:
        """The details are reported only once their inputs are known."""
        self.id = os.urandom(8).hex()
        self.has_started = False
        self.ended: RunReport | None = None
        """The report of its end, without details."""
        self._recorder = recorder
        self._report = report
        self._details = details
        self._is_repeat = is_repeat
        self._began = time.monotonic()
        self._lock = Lock()
        self._has_inputs = False
        self._contexts: Sequence[Omissions] = ()
        self._texts: Mapping[str, str] = {}
        self._node: RunRecord | None = None
        self._returned: Sequence[Mapping[str, Data]] = ()

    def note_rollouts(self, plans: Sequence[Plan]) -> None:
        """Report the rollouts whose values these plans have, unless the run is a repeat, which counts for none."""
        if self._details.stages and not self._is_repeat:
            got = {name for plan in plans for name in rollouts_in(plan)}
            self._report = self._report._replace(rollouts={n: c for n, c in self._details.stages.counts if n in got})

    def start(self, ready: PreparedStart) -> None:
        self.id, self.has_started, self._node = ready.node.id, True, ready.node
        self._report = self._report._replace(overridden=ready.overridden)
        self._details = self._details._replace(like=ready.node.like)
        self._contexts, self._texts = ready.omissions, unrecorded_texts(ready.node, ())
        self.note_rollouts([context.plan for context in self._contexts])
        self._recorder.add(self)

    def refuse(self, status: int, problems: Sequence[Problem], evaluated: Omissions | None) -> None:
        """End a run that never started. Its inputs are known if its context was evaluated."""
        if evaluated:
            self._contexts, self._texts = [evaluated], {**evaluated.texts(), **evaluated.inherited.texts}
            self.note_rollouts([evaluated.plan])
        self.end(status, problems)

    def collect(self, returned: Sequence[Mapping[str, Data]]) -> None:
        """Take what the job has returned. Call it while the run's folder exists."""
        if returned and self._node:
            with suppress(Refusal), self._lock:  # Without the variables, no result is known to be safe.
                self._texts = unrecorded_texts(self._node, visible(self._node))
                self._returned = returned

    def end(self, status: int, problems: Sequence[Problem] = ()) -> None:
        self.ended = self._end(status, problems)
        self._recorder.add(self)

    def end_report(self, status: int, problems: Sequence[Problem] = ()) -> RunReport:
        """Return the whole report that `end` would send."""
        return self._end(status, problems)._replace(details=self.details())

    def running_report(self) -> RunReport:
        """Return a report that it is running, without details. The store derives the start from its duration."""
        milliseconds = int((time.monotonic() - self._began) * 1000)
        return self._report._replace(run=self.id, host=self._recorder.host, milliseconds=milliseconds)

    def details(self) -> RunDetails | None:
        """Return the inputs and results as far as they are known, and let go of what they were built from."""
        files = self._recorder.files
        with self._lock:
            try:
                self._build_details(files)
            except Exception as failure:  # No failure here may hide the job's exit status, or keep its state unsaved.
                self._recorder.warn(failure)
            self._contexts, self._returned = (), ()
            if self.ended:
                self._texts, self._node = {}, None
            return self._details if self._has_inputs else None

    def _build_details(self, files: str | None) -> None:
        from configsvc.commands.run.details import inputs_of, results_of

        texts = {**self._recorder.credentials, **self._texts}
        if self._contexts:
            inputs = inputs_of(self._contexts[0], self._contexts[1:], texts)
            plan = self._contexts[0].plan
            # A file could not be loaded, or the run that this one repeats had not recorded a value.
            incomplete = bool(errors(plan.problems)) or any(
                isinstance(entry.source, Problem) for entry in plan.entries.values()
            )
            included = sorted({context.plan.selection.job or "" for context in self._contexts[1:]})
            self._details = self._details._replace(inputs=inputs, files=files, incomplete=incomplete, included=included)
            self._has_inputs = True
        if self._returned and self._node:
            results = results_of(self._returned, self._node.returns, texts)
            self._details = self._details._replace(results=results, more_results=len(self._returned) - len(results))

    def _end(self, status: int, problems: Sequence[Problem]) -> RunReport:
        codes = sorted({problem.code for problem in errors(problems)})
        return self.running_report()._replace(status=status, problems=codes)
