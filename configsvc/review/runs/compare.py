"""Compare what two runs got, and give each difference its causes.

Two values that are known are compared directly. Secrets and omitted inputs are compared by what they came from, and
where that proves nothing, the difference is reported as uncertain. It is never left out.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from configsvc.model.data import Data, as_json
from configsvc.model.definitions import Reference, is_sealed, references
from configsvc.model.revisions import Revision
from configsvc.model.rollouts import StagesBegun
from configsvc.model.runs import REFERENCE, SECRET, STATE, Input, selection_key, version_of
from configsvc.model.variables import RUN_KEYS
from configsvc.resolve.plan import Entry, Plan
from configsvc.review.runs.definitions import Aspect, declaration, definition, rollout_of
from configsvc.review.runs.reconstruction import Reconstruction
from configsvc.review.runs.values import FILES, RunValue, depends_on, of_input, of_variable

REVISION, RESEALED, SELECTION, SECRET_VERSION, NOW = "revision", "sealed", "selection", "secret-version", "now"
BEGAN, REACHED, ENDED, LEFT_OUT = ("rollout-began", "rollout-reached", "rollout-ended", "rollout-left-out")
"""What a rollout did between the earlier run and the later. It leaves out a run whose root is another job."""
NO_VERSIONS, UNRECORDED = UNCERTAIN = ("no-versions", "not-recorded")
"""The kinds of cause that only may have made a difference."""


class Cause(NamedTuple):
    kind: str
    """One of the kinds above, FILES for unpublished files, or the source of an input."""
    subject: str
    """The variable or the reference that the cause acted on. A computed value has the causes of its inputs."""
    revision: int | None = None
    published: Revision | None = None
    """That revision with its author and message, if the caller may see them."""
    old_version: int | str | None = None
    new_version: int | str | None = None
    omitted: str | None = None
    changed_by: str | None = None
    """Who set or reset the state by hand."""
    rollout: str | None = None
    """The rollout that gave one of the runs its value."""


class Difference(NamedTuple):
    name: str
    """The name that the job got or, without the runs' documents, the input's name."""
    old: RunValue | None
    """None if the other run did not have it."""
    new: RunValue | None
    causes: list[Cause]

    @property
    def is_certain(self) -> bool:
        return not self.causes or any(cause.kind not in UNCERTAIN for cause in self.causes)


def compare(
    old: Reconstruction, new: Reconstruction, changed_in: Callable[[Aspect], int | None] = lambda _: None
) -> list[Difference]:
    """Return the differences by name. If either run has no plan, only their inputs are compared.

    `changed_in` finds the revision between the two runs' revisions that changed an aspect of their plan.
    """
    if selection_key(old.run) != selection_key(new.run):  # Each has its own state, so its versions are unrelated.
        old = old._replace(given={key: given._replace(version=None) for key, given in old.given.items()})
    both = _Comparison(old, new, changed_in).differences() if old.plan and new.plan else _compare_inputs(old, new)
    return sorted(both, key=lambda difference: difference.name)


class _Comparison:
    def __init__(self, old: Reconstruction, new: Reconstruction, changed_in: Callable[[Aspect], int | None]) -> None:
        assert old.plan is not None
        assert new.plan is not None
        self._old, self._new, self._changed_in = old, new, changed_in
        self._entries = old.plan.entries, new.plan.entries
        # A variable that was renamed or moved is recognized by the name under which the job gets it.
        added = {tuple(names): key for key, names in new.names.items() if key not in old.values}
        gone = {key: tuple(names) for key, names in old.names.items() if key not in new.values}
        self._renamed = {key: added[names] for key, names in gone.items() if names in added}
        self._former = {after: before for before, after in self._renamed.items()}
        self._causes: dict[str, list[Cause]] = dict(self._run_causes())
        """Why each value differs, by its new key. A value that is the same has no entry."""

    def differences(self) -> Iterator[Difference]:
        old, new = self._old, self._new
        for key in new.values:
            if (former := self._former.get(key, key)) in old.values:
                self._compare(former, key)
        before = {(name, self._renamed.get(key, key)): key for key, names in old.names.items() for name in names}
        for name, key in [(name, key) for key, names in new.names.items() for name in names]:
            if (name, key) not in before:
                yield Difference(name, None, of_variable(new, key), [self._presence_cause(name, key)])
            elif (former := before.pop((name, key))) and key in self._causes:
                yield Difference(name, of_variable(old, former), of_variable(new, key), self._causes[key])
        for (name, _), key in before.items():
            yield Difference(name, of_variable(old, key), None, [self._presence_cause(name, key)])

    def _run_causes(self) -> Iterator[tuple[str, list[Cause]]]:
        old, new = (
            (run.environment, run.job, run.instance, run.customer, run.details and run.details.now)
            for run in (self._old.run, self._new.run)
        )
        for key, before, after in zip(RUN_KEYS, old, new, strict=True):
            if key == "run.now" and not (before and after):
                yield key, [Cause(UNRECORDED, key)]
            elif before != after:
                yield key, [Cause(NOW if key == "run.now" else SELECTION, key)]

    def _compare(self, former: str, key: str) -> None:
        before, after = self._old.values[former], self._new.values[key]
        are_known = before.known and after.known
        if are_known and _same(before.reveal(), after.reveal()):
            return
        if (causes := list(dict.fromkeys(self._causes_of(former, key)))) or are_known:
            self._causes[key] = causes

    def _causes_of(self, former: str, key: str) -> Iterator[Cause]:
        before, after = self._entries[0][former], self._entries[1][key]
        given = self._old.given.get(former), self._new.given.get(key)

        def aspect(form: Callable[[Entry], object]) -> Aspect:
            return lambda plan: (entry := plan.entries.get(key) or plan.entries.get(former)) and form(entry)

        if declaration(before) != declaration(after):
            yield self._document_cause(key, aspect(declaration))
        if any(each and not each.unset for each in given):
            yield from _input_causes(key, *given)
            return
        if after.variable.state and None in given:
            yield Cause(UNRECORDED, key)
        if definition(before, self._renamed) != definition(after, self._renamed):
            cause = self._document_cause(key, aspect(lambda entry: definition(entry, self._renamed)))
            cause = self._with_rollout(cause, rollout_of(before), rollout_of(after))
            is_resealed = cause.kind == REVISION and is_sealed(before.source) and is_sealed(after.source)
            yield cause._replace(kind=RESEALED) if is_resealed else cause
        for text in (str(each) for each in references(after.source) if each in references(before.source)):
            yield from _reference_causes(text, self._old.read.get(text), self._new.read.get(text))
        for needed in depends_on(self._new, key):
            yield from self._causes.get(needed, ())

    def _with_rollout(self, cause: Cause, old: str | None, new: str | None) -> Cause:
        """Name the rollout behind a definition that differs, and blame it if its stages made the difference."""
        if cause.kind == SELECTION or not (old or new):
            return cause._replace(rollout=new or old)
        sides = sorted([(self._old, old), (self._new, new)], key=lambda side: side[0].run.started)
        earlier, later = ((side.plan and side.plan.stages) or StagesBegun() for side, _ in sides)
        (_, lost), (_, gained) = sides
        before, after = dict(earlier.counts), dict(later.counts)

        def has_moved(name: str) -> bool:
            return lost != gained and (before.get(name), earlier.job) != (after.get(name), later.job)

        if gained and has_moved(gained):
            return Cause(REACHED if gained in before else BEGAN, cause.subject, rollout=gained)
        # Its document is still there after its end, and is gone after a cancel or a rollback.
        is_removed = (
            cause.revision if cause.kind == REVISION else version_of(self._old.run) != version_of(self._new.run)
        )
        if lost and has_moved(lost) and not is_removed:
            return Cause(LEFT_OUT if lost in after else ENDED, cause.subject, rollout=lost)
        return cause._replace(rollout=gained or lost)

    def _presence_cause(self, name: str, key: str) -> Cause:
        def has_name(plan: Plan) -> bool:
            return (name, key) in plan.selected and plan.entries[key].variable.export

        return self._document_cause(key, has_name)

    def _document_cause(self, key: str, aspect: Aspect) -> Cause:
        old, new = self._old.run, self._new.run
        if selection_key(old) != selection_key(new):
            return Cause(SELECTION, key)
        if old.revision is None or new.revision is None:
            return Cause(FILES, key)
        return Cause(REVISION, key, self._changed_in(aspect))


def _compare_inputs(old: Reconstruction, new: Reconstruction) -> Iterator[Difference]:
    for name in old.given.keys() | new.given.keys():
        before, after = (
            each if each and not each.unset else None for each in (old.given.get(name), new.given.get(name))
        )
        if (before or after) and (causes := list(_input_causes(name, before, after))):
            yield Difference(name, _value_of(old, name, before), _value_of(new, name, after), causes)
    yield from _compare_references(old.read, new.read)


def _compare_references(old: Mapping[str, Input], new: Mapping[str, Input]) -> Iterator[Difference]:
    for text in old.keys() | new.keys():
        before, after = old.get(text), new.get(text)
        if causes := list(_reference_causes(text, before, after)) if before and after else [Cause(REFERENCE, text)]:
            yield Difference(text, before and of_input(before), after and of_input(after), causes)


def _value_of(run: Reconstruction, key: str, given: Input | None) -> RunValue:
    if key in run.values:
        return of_variable(run, key)
    return of_input(given) if given else RunValue(None, key, None, False, False, FILES)


def _input_causes(key: str, old: Input | None, new: Input | None) -> Iterator[Cause]:
    """Yield why a variable differs that at least one of the runs was given."""
    if old and new and not (old.unset or new.unset):
        if omitted := new.omitted or old.omitted:
            if not (old.source == new.source == STATE and old.version and new.version):
                yield Cause(UNRECORDED, key, omitted=omitted)
                return
            if old.version == new.version:
                return
        elif _same(old.value, new.value):
            return
    source = next(each.source for each in (new, old) if each and not each.unset)
    if old and new and source == STATE != old.source:
        source = old.source  # The other run was a backfill, so the state has not simply moved on.
    before, after = (each.version if each and source == STATE else None for each in (old, new))
    yield Cause(source, key, old_version=before, new_version=after)


def _reference_causes(text: str, old: Input | None, new: Input | None) -> Iterator[Cause]:
    """Yield why a reference that both runs have gave them different values."""
    if is_sealed(Reference(text.partition(":")[0], "")):
        return  # Its text is its value.
    if old is None or new is None:
        yield Cause(UNRECORDED, text)
    elif old.unset or new.unset:
        if old.unset != new.unset:
            yield Cause(REFERENCE, text)
    elif old.version is not None and new.version is not None:
        if old.version != new.version:
            yield Cause(SECRET_VERSION, text, old_version=old.version, new_version=new.version)
    elif omitted := new.omitted or old.omitted:
        yield Cause(NO_VERSIONS if omitted == SECRET else UNRECORDED, text, omitted=omitted)
    elif not _same(old.value, new.value):
        yield Cause(REFERENCE, text)


def _same(one: Data, other: Data) -> bool:
    return as_json(one) == as_json(other)
