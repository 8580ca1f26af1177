"""Run the steps of tidying until none finds anything, since each can make more work for the others."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import cycle
from typing import NamedTuple

from configsvc.documents.contents import differences
from configsvc.documents.snapshot import Snapshot
from configsvc.model.renames import Renames
from configsvc.refactor.rewrite import apply_renames
from configsvc.refactor.tidy.copied_secrets import find_copied_secrets
from configsvc.refactor.tidy.defaults import make_defaults
from configsvc.refactor.tidy.empty_files import delete_empty_files
from configsvc.refactor.tidy.ended_rollouts import delete_ended_rollouts
from configsvc.refactor.tidy.fallbacks import make_fallbacks
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.identical_groups import find_identical_groups
from configsvc.refactor.tidy.index import Index
from configsvc.refactor.tidy.redundant_values import remove_redundant_values
from configsvc.refactor.tidy.repeated_variables import find_repeated_variables
from configsvc.refactor.tidy.unused import find_unused
from configsvc.workspace.draft import Draft

_Step = Callable[[Index, Draft], list[Finding]]
"""Edits the draft, and returns a finding for each change."""


class Tidied(NamedTuple):
    findings: list[Finding]
    renames: Renames


def tidy(draft: Draft, once_secret: frozenset[str], may_have_copies: bool, now: datetime) -> Tidied:
    """Make every change in the draft that alters no context, and also find those that would.

    `once_secret` has the variables that an earlier revision marks secret, as a Snapshot takes them.
    `may_have_copies` says that an import may have given one environment's values to the others.
    `now` decides which rollouts have ended.
    """
    findings, history = delete_ended_rollouts(draft, now), list[Renames]()
    index = original = Index(Snapshot(draft.after, once_secret))

    def renaming(find: Callable[[Index], tuple[list[Finding], Renames]]) -> _Step:
        def step(index: Index, draft: Draft) -> list[Finding]:
            found, renames = find(index)
            if found:
                history.append(apply_renames(draft, renames))
            return found

        return step

    steps: list[_Step] = [remove_redundant_values, partial(make_defaults, may_have_copies=may_have_copies)]
    steps += [renaming(find_identical_groups), renaming(find_repeated_variables), make_fallbacks, delete_empty_files]
    idle = 0
    for step in cycle(steps):
        if found := step(index, draft):
            findings += found
            index, idle = Index(index.snapshot.edited(differences(index.snapshot.contents, draft.after.contents))), 0
        elif (idle := idle + 1) == len(steps):
            break
    findings += [*find_copied_secrets(index), *find_unused(index)]
    order = list(Kind)
    return Tidied(sorted(findings, key=lambda finding: order.index(finding.kind)), _combined(original, history))


def _combined(original: Index, history: list[Renames]) -> Renames:
    """Return what several sets of renames do when they are made one after the other."""
    groups = {name: name for name in original.snapshot.group_names}
    variables = {declared: declared for declared in original.values}
    for renames in history:
        groups = {old: renames.schema(new) for old, new in groups.items()}
        variables = {old: renames.variable(new) for old, new in variables.items()}
    merges = Renames(groups={old: new for old, new in groups.items() if old != new})
    return merges._replace(variables={old: new for old, new in variables.items() if merges.variable(old) != new})
