"""Find a source's environments that seem to be one, such as dev and development, and the options that merge them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from configsvc.importers.environment_names import stage_of
from configsvc.importers.report import Merge
from configsvc.importers.writer.incoming import Incoming
from configsvc.model.problems import Problem


def suggest_merges(incoming: Incoming, settled_names: Collection[str], findings: list[Problem]) -> Iterator[Merge]:
    """Yield a merge for each stage that has several environments.

    An environment in `settled_names` keeps its name: it exists already, or the user has chosen it with `--map`.
    """
    # A reader numbers the second of two names that differ only in letter case.
    numbered = {problem.environment for problem in findings if problem.code == "same-environment"}
    stages = defaultdict(list)
    for name in incoming.environments:
        stages[stage_of(name.rpartition("_")[0] if name in numbered else name)].append(name)
    uses = Counter(name for owner in incoming.owners for name in owner.stated)
    for stage, names in stages.items():
        names.sort(key=lambda name: -uses[name])
        settled = [name for name in names if name in settled_names]
        if stage is None or len(names) == 1 or len(settled) == len(names):
            continue
        target = settled[0] if settled else max(names, key=lambda name: (name.isalpha(), len(name)))
        names = [name for name in names if name == target or name not in settled]
        spellings = {name: [old for old, new in incoming.names.environments.items() if new == name] for name in names}
        # `--map` ignores letter case, so one spelling of each name is enough.
        renamed = {old.casefold(): old for name in names if name != target for old in spellings[name]}
        differences = _differences(incoming, set(names))
        winners = [old for name in names[:-1] for old in sorted(spellings[name], key=incoming.names.rank)]
        everyone = sorted((old for name in names for old in spellings[name]), key=str.casefold)
        yield Merge(everyone, target, [*renamed.values()], winners if differences else [], differences)


def _differences(incoming: Incoming, names: set[str]) -> int:
    """Count the variables on which these environments disagree, for a group or for any job."""
    count = 0
    for owner in incoming.owners:
        for column in owner.columns.values():
            values = defaultdict(set)
            own = {owner.place(name): column.values[name] for name in names if name in column.values}
            for place, cell in (own | column.overrides).items():
                if place.environment in names and cell.environment == place.environment:
                    values[place._replace(environment="")].add(cell.identity)
            count += any(len(identities) > 1 for identities in values.values())
    return count
