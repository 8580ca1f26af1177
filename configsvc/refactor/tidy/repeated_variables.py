"""Find variables that many jobs declare alike and give the same values, and choose a group for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count

from configsvc.documents.layout import bad_group_name, check_name
from configsvc.model.definitions import inputs
from configsvc.model.problems import Refusal
from configsvc.model.renames import Declared, Renames
from configsvc.model.text import counted, listed
from configsvc.model.variables import JOB, group_of
from configsvc.refactor.tidy.findings import Finding, Kind
from configsvc.refactor.tidy.index import Index
from configsvc.refactor.tidy.values import Values
from configsvc.resolve.dependencies import DependencyIndex

_MIN_JOBS = 3
_COST_OF_A_GROUP = 2
"""Its file, and a name to learn."""
_MAX_NAME_LENGTH = 40
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")


def find_repeated_variables(index: Index) -> tuple[list[Finding], Renames]:
    """Give one group to the variables that the same jobs have in common, so that each job uses it whole."""
    copies: dict[Hashable, list[Values]] = defaultdict(list)
    for values in index.values.values():
        if values.schema.is_job and _may_move(values) and index.is_rewritable(values):
            copies[index.signature(values)].append(values)
    declared = [variable for job in index.snapshot.jobs() for variable in job.variables.values()]
    declarations = Counter(variable.exported_name for variable in declared)
    parameters = {variable.exported_name for variable in declared if variable.parameter}
    by_jobs: dict[tuple[str, ...], list[Values]] = defaultdict(list)
    for found in (found for found in copies.values() if len(found) >= _MIN_JOBS):
        # A parent run passes a parameter to the jobs that declare its name, which needs all of them to move together.
        name = found[0].variable.exported_name
        if name not in parameters or (len(found) == declarations[name] and all(map(_has_only_a_default, found))):
            by_jobs[tuple(values.schema.name for values in found)].append(found[0])
    names, findings, moved = _GroupNames(index), [], dict[Declared, Declared]()
    exported = [v.exported_name for group in index.snapshot.groups() for v in group.variables.values() if v.export]
    # An export of a whole environment needs each name to be in one group. Where that is so, it stays so.
    taken, must_be_unique = set(exported), 0 < len(exported) == len(set(exported))
    for jobs, variables in sorted(by_jobs.items(), key=lambda item: -len(item[0]) * len(item[1])):
        variables = _self_contained(
            [v for v in variables if not (must_be_unique and v.variable.exported_name in taken)]
        )
        if _saving(variables, len(jobs)) > 0:
            taken.update(values.variable.exported_name for values in variables)
            own = [values.variable.name for values in variables]
            group = names.choose([v.variable.name for v in variables if v.variable.export] or own, jobs)
            moved |= {Declared(f"jobs/{job}", name): Declared(group, name) for job in jobs for name in own}
            message = f"A new file, since {counted(len(jobs), 'job')} declare {listed(own)} alike: {listed(jobs)}."
            findings.append(Finding(Kind.REPEATED_VARIABLES, f"schemas/{group}.yaml", message))
    return findings, Renames(variables=moved)


def _may_move(values: Values) -> bool:
    """Return whether a group could hold the variable, and still be exported without a job."""
    variable = values.variable
    if variable.state or variable.per_customer or (variable.parameter and variable.required and values.default is None):
        return False
    needs = (key for definition in values.definitions for key in inputs(definition.source))
    return not any(place.customer for place in values.written) and all(group_of(key) == JOB for key in needs)


def _has_only_a_default(values: Values) -> bool:
    """Return whether a parent and its child have the same value, so that it does not matter whose wins."""
    return not values.effective and not (values.default and inputs(values.default.source))


def _self_contained(variables: list[Values]) -> list[Values]:
    """Leave out the variables that are computed from one that stays in the jobs."""
    links = [(key, v.variable.key) for v in variables for d in v.definitions for key in inputs(d.source)]
    staying = {key for key, _ in links} - {values.variable.key for values in variables}
    staying = DependencyIndex(links).with_dependents(staying)
    return [values for values in variables if values.variable.key not in staying]


def _saving(variables: list[Values], jobs: int) -> int:
    """Return how many fewer declarations, values, uses and files there would be with a group."""
    written = [place for values in variables for place in values.written if values.is_own(place)]
    in_schema = sum(1 + bool(values.default) + bool(values.fallbacks) for values in variables)
    return (jobs - 1) * (in_schema + len(written)) - jobs - _COST_OF_A_GROUP - len(set(written))


class _GroupNames:
    """Names new groups after what their variables' names, or else their jobs' names, have in common."""

    def __init__(self, index: Index) -> None:
        # A group `db` would make a variable's name `db.host` ambiguous.
        prefixes = (name.partition(".")[0] for _, name in index.values if "." in name)
        self._taken = {name.casefold() for name in (*index.snapshot.group_names, *prefixes)}
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(2))

    def choose(self, variables: list[str], jobs: tuple[str, ...]) -> str:
        subject, family = _common_words(variables), _common_words(jobs)
        first = subject or _common_words(variables[:1])
        choices = [subject, f"{family}_{subject or 'settings'}" if family else "", f"{first}_settings"]
        choices = [name for name in choices if _is_valid(name)] or ["shared"]
        name = next((name for name in choices if name not in self._taken), choices[0])
        while name in self._taken:
            name = f"{choices[0]}_{next(self._numbers[choices[0]])}"
        self._taken.add(name)
        return name


def _common_words(names: Sequence[str]) -> str:
    """Return the words of the first name that all the names have, in lower case."""
    first, *others = ([word.casefold() for word in _WORD.findall(name)] for name in names)
    common = set(first).intersection(*others)
    return "_".join(word for word in first if word in common and len(word) > 1)


def _is_valid(name: str) -> bool:
    try:
        check_name("group", name)
    except Refusal:
        return False
    return name[0].isalpha() and len(name) <= _MAX_NAME_LENGTH and bad_group_name(name) is None
