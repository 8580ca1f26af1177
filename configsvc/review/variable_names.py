"""Expand `GROUP`, `GROUP.NAME` or a bare name to variable keys. The group `job` means the variables of all jobs."""

from collections.abc import Iterable

from configsvc.documents.name_lookup import ambiguous
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal, refuse_errors, unknown
from configsvc.model.variables import JOB, group_of


def keys_named(names: Iterable[str], *snapshots: Snapshot) -> set[str]:
    """Return the keys for these names. Raise Refusal if a name is ambiguous or is unknown in every Snapshot."""
    schemas = [schema for snapshot in snapshots for schema in snapshot.groups() + snapshot.jobs()]
    known = {variable.key for schema in schemas for variable in schema.variables.values()}
    groups = {JOB, *(schema.group for schema in schemas)}
    keys: set[str] = set()
    problems = []
    for name in names:
        if name in groups:
            keys |= {key for key in known if group_of(key) == name}
            continue
        found = {name} & known or {key for key in known if key.partition(".")[2] == name}
        if len(found) > 1:
            raise Refusal(ambiguous(name, found).problem)
        if not found:
            refuse_errors(problem for schema in schemas if not schema.readable for problem in schema.problems)
            problems.append(unknown("variable", name, known) if "." in name else unknown("group", name, groups))
        keys |= found
    refuse_errors(problems)
    return keys
