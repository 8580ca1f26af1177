"""Say what the workspace calls each part of a source, and which parts the user asked for.

This applies `--map`, `--prefer`, `--only-env`, `--only-job` and the recorded renames, alike for `ctx import` and
`ctx verify`. It changes no value.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.source_model import Found
from configsvc.importers.writer import names
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.model.problems import Problem, Refusal, first_of, suggest
from configsvc.model.renames import Declared


class WorkspaceNames:
    """Translates the source's names. Raises Refusal for an option that names nothing in the source."""

    def __init__(
        self, found: Found, before: Snapshot, options: WriteOptions, report: Report, record: ImportRecord
    ) -> None:
        spellings = found.environments
        names.refuse_unused(options.renames, spellings, found.to_do)
        record.remember(options.renames)
        mapping = record.mapping([*before.environment_names, options.environment or ""])
        self.environments = names.environments(spellings, mapping, before.environment_names, report.notes)
        for name in set(options.prefer) - spellings:
            message = f'--prefer names "{name}", which is not how the source spells any environment.'
            raise Refusal(Problem("unused-prefer", message, f"The source has {first_of(sorted(spellings))}."))
        record.preferred = list(dict.fromkeys([*options.prefer, *record.preferred]))
        self._ranks = {name: rank for rank, name in enumerate(record.preferred)}
        self.renames = renames = record.refactored
        groups = {*found.groups, *(override.group for override in found.overrides if override.group)}
        jobs = {*found.jobs, *(override.job for override in found.overrides if override.job)}
        self.groups = names.adjusted("group", groups, [*before.group_names, *renames.groups], report.notes)
        """The name that each group is imported under, before `renames`."""
        self.jobs = names.jobs(jobs, options.engine, [*before.job_names, *renames.jobs], record, report)
        """The name that each job is imported under, before `renames`."""
        self.selected_jobs = _matching("--only-job", options.only_jobs, {name: self.job(name) for name in jobs})
        """The workspace's names of the jobs that were asked for."""
        self.selected_environments = _matching("--only-env", options.only_environments, self.environments)
        """The workspace's names of the environments that were asked for, or else that the selected jobs have."""
        if options.only_jobs and not options.only_environments:
            needed = {self.environments[name] for name in self._selected_part(found).environments}
            self.selected_environments = needed or self.selected_environments

    def rank(self, spelling: str | None) -> int:
        """Return the rank of one of the source's environments in a merge. The lowest wins, and equals must agree."""
        return self._ranks.get(spelling or "", len(self._ranks))

    def job(self, name: str) -> str:
        """Return the workspace's name for one of the source's jobs."""
        return self.renames.jobs.get(self.jobs[name], self.jobs[name])

    def variable(self, name: str, *, group: str | None = None, job: str = "") -> Declared:
        """Return where the workspace declares a variable of one of the source's groups, or else of one of its jobs."""
        return self.renames.variable(Declared(self.groups[group] if group else f"jobs/{self.jobs[job]}", name))

    def _selected_part(self, found: Found) -> Found:
        jobs = {name: job for name, job in found.jobs.items() if self.job(name) in self.selected_jobs}
        used = {group for job in jobs.values() if job.environments is None for group in job.uses}
        overrides = [o for o in found.overrides if o.job and self.job(o.job) in self.selected_jobs]
        return Found({name: group for name, group in found.groups.items() if name in used}, jobs, overrides)


def _matching(option: str, patterns: Sequence[str], pairs: Mapping[str, str]) -> set[str]:
    """Return the workspace's names that match a pattern in any letter case, or whose name in the source does."""
    result = set() if patterns else set(pairs.values())
    for pattern in patterns:
        folded = pattern.casefold()
        matched = {pair[1] for pair in pairs.items() if any(fnmatchcase(name.casefold(), folded) for name in pair)}
        if not matched:
            message = f'{option} "{pattern}" matches nothing in the source.'
            raise Refusal(Problem("unused-pattern", message, suggest(pattern, pairs.values())))
        result |= matched
    return result
