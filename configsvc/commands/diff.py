"""Compare two sides for `ctx diff`. A side is `Env`, `Env@VERSION` or `@VERSION`, and one may be `file:PATH`."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import NamedTuple, TypeAlias

from configsvc.commands.shared.fill import Run
from configsvc.commands.shared.rollout_stages import timeline
from configsvc.commands.shared.stores import Stores, stored
from configsvc.commands.shared.sync.files import publishable
from configsvc.commands.shared.sync.token_scope import TokenScope
from configsvc.commands.shared.times import read_moment
from configsvc.documents.contents import InMemory, differences
from configsvc.documents.snapshot import Snapshot
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, Status, refuse_errors, unknown
from configsvc.model.progress import Progress, silently
from configsvc.model.rollouts import StagesBegun
from configsvc.resolve.plan import Selection
from configsvc.review.diff.compare import compare
from configsvc.review.diff.refactoring.summary import with_refactoring
from configsvc.review.diff.rollout_sections import time_text
from configsvc.review.diff.rollout_timing import StageReader, stages_in_force, with_timing
from configsvc.review.scope.affected import Affected, affected_by_edit
from configsvc.review.secret_history import with_combined_secrets
from configsvc.workspace.git import documents_at

FILE = "file:"
PRESENT = "now"
"""When a time is previewed, the version that stays at the present."""

StageSource: TypeAlias = Callable[[str | None, datetime | None], StageReader]
"""Returns the reader of a version's rollouts, for a given time, or else the present or the time that it names."""


class Side(NamedTuple):
    environment: str | None
    version: str | None
    """`draft`, `git:REF`, or anything that `--at` accepts. None means the version that other commands read."""

    @classmethod
    def parse(cls, text: str) -> "Side":
        environment, at, version = text.partition("@")
        if not (version if at else environment):
            raise _usage_error(f'"{text}" is not a side.')
        return cls(environment or None, version or None)


class Compared(NamedTuple):
    diff: Diff
    old: str
    new: str
    """`old` and `new` are the labels of the two sides."""


def diff(
    stores: Stores,
    sides: list[Side],
    environment: str | None = None,
    job: str | None = None,
    now: datetime | None = None,
) -> Compared:
    """Compare two sides. With one side or none, compare that side or the published revision with the draft."""
    first = sides[0] if sides else Side(None, None)
    if len(sides) < 2:
        later = None if now and first.version == PRESENT else "draft"
        sides = [first._replace(version=first.version or "head"), Side(first.environment, later)]
    is_stored = [_is_stored(side.version) for side in sides]
    scope = TokenScope.of(stores.store) if stores.is_remote and any(is_stored) else TokenScope()

    def within_scope(version: str | None) -> tuple[Snapshot, str]:
        """Open a version without the files that the token cannot see, which would all look new."""
        snapshot, label = open_version(stores, version)
        refuse_errors(() if _is_stored(version) else snapshot.layout.unread_files())
        if scope.mark and not _is_stored(version):
            snapshot = Snapshot(InMemory(scope.marked(scope.within(publishable(snapshot.documents)))))
        return snapshot, label

    return between(sides, within_scope, _stage_source(stores), environment, job, stores.progress, now)


def diff_file(
    stores: Stores,
    sides: list[str],
    selection: Selection,
    run: Run,
    format: str | None = None,
    separator: str | None = None,
    now: datetime | None = None,
) -> tuple[Compared, list[str], list[Problem]]:
    """Compare a context with a file. Return the comparison, the secrets that were skipped, and warnings.

    The selection's environment is used if the side names none.
    """
    from configsvc.commands.diff_file import FileSide, compare_file

    files = [side for side in sides if side.startswith(FILE)]
    side = next((Side.parse(side) for side in sides if side not in files), Side(None, None))
    environment = side.environment or selection.environment
    if len(files) != 1 or files[0] == FILE or not environment:
        message, hint = "Give exactly one file and one environment.", "Write it like: Production file:old.properties"
        raise Refusal(Problem("bad-side", message, hint, status=Status.USAGE))
    snapshot, version = open_version(stores, side.version)
    selection = selection._replace(environment=snapshot.environment(environment).name)
    file_first = sides[0] == files[0]
    file = FileSide(files[0].removeprefix(FILE), format, separator)
    if not _is_stored(side.version):
        snapshot = _with_secrets_of(open_version(stores, "draft")[0], snapshot)
    begun = StagesBegun()
    if snapshot.rollouts(selection.environment):
        begun = _stage_source(stores)(side.version, now)(snapshot, selection.environment)[0]
    found, not_compared, warnings = compare_file(snapshot, selection, begun, run, file, file_first)
    labels = selection.environment + version, files[0]
    return Compared(found, *(labels[::-1] if file_first else labels)), not_compared, warnings


def between(
    sides: list[Side],
    open_side: Callable[[str | None], tuple[Snapshot, str]],
    stage_source: StageSource,
    environment: str | None = None,
    job: str | None = None,
    progress: Progress = silently,
    now: datetime | None = None,
) -> Compared:
    """Compare two sides, masking every value that was ever secret. `open_side` works like `open_version`.

    With `now`, a version that is a time, or two environments, each side has the rollouts that are in force.
    """
    times = [None if side.version == PRESENT else now for side in sides]
    sides = [side._replace(version=None) if now and side.version == PRESENT else side for side in sides]
    versions = {side.version for side in sides}
    opened = {version: open_side(version) for version in versions}
    (old, old_version), (new, new_version) = (opened[side.version] for side in sides)
    if not all(map(_is_stored, versions)):
        # The store knows the secrets of its revisions, but not those that the files have marked since.
        draft = (opened.get("draft") or open_side("draft"))[0]
        old, new = (_with_secrets_of(draft, side) for side in (old, new))
    names = [side.environment or environment for side in sides]
    known = old.environment_names | new.environment_names
    pair = [_canonical_name(name or names[0] or names[1], known) for name in names] if any(names) else []
    if pair and pair[0] != pair[1]:
        pair = [old.environment(pair[0]).name, new.environment(pair[1]).name]
    if job and job not in (jobs := {*old.job_names, *new.job_names}):
        raise Refusal(unknown("job", job, jobs))
    pairs = [(pair[0], pair[1])] if pair else [(name, name) for name in sorted(known.values())]
    is_two = any(before != after for before, after in pairs)
    readers = [cache(stage_source(side.version, time)) for side, time in zip(sides, times, strict=True)]
    is_at_a_time = any(version and _is_stored(version) and read_moment(version, end=True) for version in versions)
    stages = stages_in_force(old, new, pairs, *readers) if now or is_two or is_at_a_time else {}
    part = Affected(old, new) if is_two or stages else affected_by_edit(old, new)
    found = compare(part.old, part.new, pairs, job, strict=True, rollouts=not now, stages=stages, progress=progress)
    found = with_timing(found, old, new, lambda snapshot, name: readers[snapshot is new](snapshot, name))
    labels = ["".join(parts) for parts in zip(pair or ["", ""], (old_version, new_version), strict=True)]
    if now:
        labels = [
            f"{label} {f'at {time_text(time)}' if time else PRESENT}".strip()
            for label, time in zip(labels, times, strict=True)
        ]
    return Compared(found if stages else with_refactoring(part.old, part.new, found, job), *labels)


def _stage_source(stores: Stores) -> StageSource:
    def source(version: str | None, when: datetime | None) -> StageReader:
        def read(snapshot: Snapshot, environment: str) -> tuple[StagesBegun, datetime]:
            at = version if _is_stored(version) else None
            is_draft = not at and (version is not None or not stores.is_named)
            found = timeline(stores, snapshot, environment, is_draft, when, at)
            return found.stages, found.time

        return read

    return source


def open_version(stores: Stores, version: str | None) -> tuple[Snapshot, str]:
    """Return the configuration at a version, and a label such as `@12` to append to an environment's name."""
    if version is None and not stores.is_named:
        return stores.snapshot(), ""
    if version == "draft":
        return stores.snapshot(draft=True), "@draft"
    if version is None:
        version = str(stores.revision("head").number)
    if version.startswith("git:"):
        return Snapshot(InMemory(documents_at(stores.files().root, version.removeprefix("git:")))), f"@{version}"
    if version == "head" and stores.store.head() is None:
        return Snapshot(InMemory({})), "@nothing"
    number = stores.revision(version).number
    return stored(stores.store, number), f"@{number}"


def _is_stored(version: str | None) -> bool:
    return version != "draft" and not (version or "").startswith("git:")


def _with_secrets_of(draft: Snapshot, side: Snapshot) -> Snapshot:
    return with_combined_secrets(side, draft, differences(side.contents, draft.contents))[0]


def _canonical_name(name: str | None, known: dict[str, str]) -> str:
    if name is None or name.casefold() not in known:
        problem = unknown("environment", name or "", known.values())
        raise Refusal(problem._replace(hint=f"{problem.hint} A revision or a tag is written @{name}."))
    return known[name.casefold()]


def _usage_error(message: str) -> Refusal:
    hint = "Write Env, Env@REVISION, Env@TAG, Env@draft or Env@git:REF. Leave Env out for all environments."
    return Refusal(Problem("bad-side", message, hint, status=Status.USAGE))
