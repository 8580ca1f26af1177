"""Turn what a reader found into documents.

Afterwards each job gets in each environment what the source would give it, under the same names, unless the report
says otherwise. No text that looks secret has been written, and nothing that was there is replaced unasked.
"""

import re
from collections.abc import Iterator

from configsvc.documents.schemas import Load, Schema, Use
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.importers.report import Report, Secret, WriteOptions
from configsvc.importers.source_model import Found, FoundJob
from configsvc.importers.writer.existing_files import ExistingFiles
from configsvc.importers.writer.file_editor import Files
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.incoming import Column, Estate, Owner
from configsvc.importers.writer.job_variables import settle_shared_names
from configsvc.importers.writer.schemas import SchemaWriter
from configsvc.importers.writer.secrets import References, Secrecy
from configsvc.importers.writer.user_removals import leave_removed_out
from configsvc.importers.writer.values import Shared
from configsvc.model.definitions import Layer, inputs
from configsvc.model.problems import Problem
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import group_of
from configsvc.workspace.draft import Draft

# What looks wrong in a source. No finding quotes a value.

_PRODUCTION = re.compile(r"(^|[^a-z])(prod|prd|live)", re.IGNORECASE)


def suspicious(estate: Estate, secrets: list[Secret]) -> Iterator[Problem]:
    for owner in estate.owners:
        yield from _borrowed(owner)
        for column in owner.columns.values():
            yield from _drift(column, estate)
    yield from _shared_passwords(secrets)


def _borrowed(owner: Owner) -> Iterator[Problem]:
    subject = f"The {'job' if owner.is_job else 'group'} {owner.name}"
    for environment in owner.borrowed:
        if bool(_PRODUCTION.search(environment)) != bool(_PRODUCTION.search(owner.lender or "")):
            message = f"{subject} has no {environment}, so it runs there on {owner.lender}'s values."
            yield Problem("borrowed-values", message, "Give it values of its own.", environment=environment)
    for environment in filter(_PRODUCTION.search, sorted(owner.stated)):
        for other in sorted(owner.stated) if not owner.is_job else ():
            pairs = [(c.values.get(environment), c.values.get(other)) for c in owner.columns.values()]
            texts = [(one and one.text, two and two.text) for one, two in pairs]
            if other.lower().startswith("dev") and any(a for a, _ in texts) and all(a == b for a, b in texts):
                message = f"{subject} has the same values in {environment} as in {other}."
                yield Problem("same-values", message, "Check that this is meant.", environment=environment)


def _drift(column: Column, estate: Estate) -> Iterator[Problem]:
    for place, cell in column.overrides.items():
        is_copy = place.layer is Layer.JOB and estate.jobs[place.job or ""].found.default_environment
        if is_copy and cell.environment == place.environment:
            message = "The job's copy differs from the group's value, and is now an override."
            hint = f"If the group's is meant, take it out of {place.stem}.yaml."
            yield Problem("drift", message, hint, None, None, place.environment, column.key, f"job {place.job}")


def _shared_passwords(secrets: list[Secret]) -> Iterator[Problem]:
    users: dict[tuple[str, str | None, str], set[str]] = {}
    for secret in secrets:
        if secret.value and secret.environment:
            mark = secret.variable, secret.context, str(secret.value.reveal())
            users.setdefault(mark, set()).add(secret.environment)
    for (variable, context, _), environments in users.items():
        if len(environments) > 1:
            message = f"{' and '.join(sorted(environments))} share this password."
            yield Problem("shared-password", message, "Give each its own.", variable=variable, context=context)


# Write what only a job has: the variables that it uses, and its implicit load.


def load_option(loads: tuple[Load, ...]) -> Plain:
    files: list[Plain] = []
    for load in loads:
        options = {"file": load.path, "optional": "true" if load.optional else None}
        options |= {"format": load.format, "separator": load.separator, "encoding": load.encoding}
        files.append({name: value for name, value in options.items() if value is not None})
    return files or "false"


class Uses:
    def __init__(self, files: Files, estate: Estate) -> None:
        self._files = files
        self._estate = estate
        self._had: dict[str, set[str]] = {}
        self._whole: dict[str, set[str]] = {}
        for name, group in estate.groups.items():
            known = files.before.group(name)
            self._had[name] = {v.name for v in known.variables.values() if v.export} if known else set()
            self._whole[name] = self._had[name] | group.columns.keys()

    def write(self, job: Owner) -> None:
        known = self._files.before.job(job.name)
        if known is None:
            for group, used in job.uses.items():
                self._admitted(job, group, set(used))
            items = [self._item(group, list(names), "") for group, names in job.uses.items()]
            self._files.put(job.stem, ("uses",), "".join(f"\n  - {flow(item)}" for item in items) or None)
            return
        old: dict[str, list[Use]] = {}
        for use in known.uses:
            old.setdefault(use.group, []).append(use)
        items, is_changed = [], False
        for group in old | job.uses:
            uses = old.get(group, [])
            names = self._merged(job, group, uses) if group in self._whole else None
            is_changed = is_changed or names is not None
            if names is None:
                items += [_written(use) for use in uses]
            elif names:
                order = {name: number for number, name in enumerate(uses[0].names or ())} if uses else {}
                names.sort(key=lambda name: order.get(name, len(order)))
                items.append(self._item(group, names, uses[0].prefix if uses else ""))
        if is_changed:
            self._files.put_list(job.stem, "uses", items)

    def _merged(self, job: Owner, group: str, uses: list[Use]) -> list[str] | None:
        """What the job is to use of a group, or None to leave that as it is written."""
        had = {name for use in uses for name in use.names or self._had[group]}
        wanted = self._admitted(job, group, had)
        would = {name for use in uses for name in use.names or self._whole[group]}
        if would == set(wanted):
            return None
        is_mixed = len({use.prefix for use in uses}) > 1
        if is_mixed or had - set(wanted):
            if self._files.may_replace(job.stem, f"What it uses of {group}"):
                return wanted
            wanted = [*wanted, *sorted(had - set(wanted))]
        return None if is_mixed or would == set(wanted) else wanted

    def _admitted(self, job: Owner, group: str, had: set[str]) -> list[str]:
        """Without the variables that someone took out of its `uses`."""
        return [
            name
            for name in job.uses.get(group, ())
            if self._files.may_add(job.stem, f"uses {group}.{name}", name in had, "Its use", f"{group}.{name}")
        ]

    def _item(self, group: str, names: list[str], prefix: str) -> Plain:
        return _written(Use(group, None if set(names) == self._whole[group] else tuple(names), prefix, 0))

    def drop_old_overrides(self, job: Owner) -> None:
        """The files override a value for which the source now gives the job the group's."""
        for place in map(job.place, sorted({*job.stated, *job.borrowed})):
            for key, (name, _) in self._files.entries(place).items():
                group, _, bare = key.partition(".")
                column = self._estate.groups[group].columns[bare] if bare in job.uses.get(group, ()) else None
                if column and place not in column.overrides and self._files.may_replace(place.stem, "The value", key):
                    self._files.put(place.stem, (name,), None)


def _written(use: Use) -> Plain:
    options: dict[str, Plain] = {"prefix": use.prefix} if use.prefix else {}
    if use.names is not None:
        options["variables"] = [*use.names]
    return {"group": use.group, **options} if options else use.group


# Keep the groups and jobs that an import does not bring out of its new environments, where they have no values.


def keep_out_of_new_environments(files: Files, standing: ExistingFiles, estate: Estate, report: Report) -> None:
    before, new = files.before, sorted(standing.everywhere - standing.old)
    if not new or not standing.old:
        return
    others = [group for group in before.groups() if group.name not in estate.groups]
    others += [job for job in before.jobs() if job.name not in estate.jobs]
    open_ones = [schema for schema in others if schema.environments is None and schema.readable]
    dependents: dict[str, list[Schema]] = {}
    for schema in open_ones:
        needs = [key for d in before.defaults(schema).definitions.values() for key in inputs(d.source)]
        for group in {*map(group_of, needs), *(use.group for use in schema.uses)}:
            dependents.setdefault(group, []).append(schema)
    waiting, done = list(filter(_needs_values, open_ones)), set()
    while waiting:
        if (schema := waiting.pop()).label not in done:
            done.add(schema.label)
            files.put(f"schemas/{schema.label}", ("environments",), flow([*sorted(standing.old)]))
            message = f"It has no values for {', '.join(new)}, so its `environments` now lists the others."
            report.notes.append(Problem("kept-out", message, file=schema.file))
            waiting += dependents.get(schema.label, ())


def _needs_values(schema: Schema) -> bool:
    return any(
        v.required and v.environments is None and not v.parameter and name not in schema.defaults
        for name, v in schema.variables.items()
    )


def write(
    draft: Draft,
    found: Found,
    options: WriteOptions,
    record: ImportRecord,
    progress: Progress = silently,
    *,
    is_partial: bool = False,
) -> Report:
    """Raises Refusal, after which the draft is of no use. The record gains what this import brings.

    `is_partial` says that more sources will fill a new environment, so that the other groups stay in it.
    """
    before = Snapshot(draft.after)  # An environment may have been renamed in the draft.
    report = Report(left_out=[*found.left_out], to_do=[*found.to_do], suspicious=[*found.suspicious])
    estate = Estate(found, before, options, report, record)
    secrecy, files = Secrecy(estate, report.notes), Files(before, options.overwrite, report, record)
    leave_removed_out(estate, files, report)
    settle_shared_names(estate, files, report)
    report.environments = estate.environments
    if not estate.environments and not before.environment_names:
        report.environments = [options.environment or "Default"]
        report.notes.append(
            Problem("no-environment", f"The source has no environment, so {report.environments[0]} is made.")
        )
    record.vault_prefix = options.vault_prefix or record.vault_prefix
    references = References(before, record.vault_prefix, record.former_names)
    shared = Shared(files, references, report, {*before.group_names, *estate.groups})
    standing, uses = ExistingFiles(files, report.environments, options.overwrite), Uses(files, estate)
    for owner in progress(estate.owners, "Importing"):
        writer = SchemaWriter(shared, secrecy, standing, owner)
        writer.write_head()
        if isinstance(owner.found, FoundJob):
            uses.write(owner)
            uses.drop_old_overrides(owner)
            if owner.found.loads is not None:
                writer.option("load", load_option(owner.found.loads))
        writer.write_variables()
        (report.jobs if owner.is_job else report.groups)[owner.name] = list(owner.columns)
        report.overrides += sum(len(column.overrides) for column in owner.columns.values())
    if not is_partial:
        keep_out_of_new_environments(files, standing, estate, report)
    for place in estate.selections:
        if files.may_add(place.stem, "exists", before.layout.path(place.stem) is not None, "The file"):
            files.touch(place.stem)
    files.save(draft, progress)
    for name in standing.everywhere - set(Snapshot(draft.after).environment_names.values()):
        draft.write(f"environments/{name}.yaml", b"")
    report.suspicious += suspicious(estate, report.secrets)
    report.secrets = list({secret.reference: secret for secret in report.secrets}.values())
    return report
