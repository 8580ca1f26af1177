"""Pair the source's environments, jobs and groups with the workspace's, and compare each pair.

A job is compared by the names that it gets, wherever the workspace declares them. A group is compared as well, since a
source may have values that no job gets, or no jobs at all.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from configsvc.documents.schemas import Load
from configsvc.documents.snapshot import Snapshot
from configsvc.importers.report import Report, WriteOptions
from configsvc.importers.sealed_values import SealedValues
from configsvc.importers.source_model import Found, FoundGroup, FoundJob
from configsvc.importers.verify.contexts import ContextComparer
from configsvc.importers.verify.expected import Expected, SourceContexts
from configsvc.importers.verify.findings import Difference, Kind, Verification, Where
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.workspace_names import WorkspaceNames
from configsvc.model.definitions import Reference
from configsvc.model.problems import Problem, refuse_errors
from configsvc.model.progress import Progress
from configsvc.model.renames import Declared
from configsvc.model.text import counted
from configsvc.model.variables import Variable, applies
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import plan_for, select

_Context = dict[str, Expected]


class Comparison:
    """Compares one source with a workspace. `options` must name the engine."""

    def __init__(
        self, found: Found, snapshot: Snapshot, options: WriteOptions, record: ImportRecord, sealed: SealedValues
    ) -> None:
        self._found = found
        self._snapshot = snapshot
        self._options = options
        self._record = record
        self._imported_jobs = {job for job, engine in record.engines.items() if engine == options.engine}
        self._names = WorkspaceNames(found, snapshot, options, Report(), record)
        self._source = SourceContexts(found)
        self._result = Verification(options.engine or "")
        self._contexts = ContextComparer(found, self._result, self._is_same_everywhere, sealed)
        self._spellings = defaultdict[str, list[str]](list)
        """The source's names for each of the workspace's environments."""
        for spelling, name in self._names.environments.items():
            self._spellings[name].append(spelling)
        self._jobs = self._selected_jobs()
        self._used = {(g, name) for job in self._jobs.values() for g, names in job.uses.items() for name in names}
        self._source_variable_counts = Counter(self._declarations())
        """How many of the source's variables each of the workspace's stands for."""
        self._loading: set[str] = set()
        self._prefixes = tuple(f"{name.upper()}_" for name in snapshot.environment_names.values())

    def run(self, is_partial: bool, progress: Progress) -> Verification:
        """Compare everything. A partial source, such as one file, does not claim to have every job and environment."""
        result, snapshot = self._result, self._snapshot
        refuse_errors(problem for schema in snapshot.groups() + snapshot.jobs() for problem in schema.problems)
        used = {group for group, _ in self._used}
        groups = [group for group in self._found.groups.values() if group.name in used or not self._options.only_jobs]
        environments = self._shared_environments()
        self._add_other_environments(groups, environments, is_partial)
        self._add_other_jobs(is_partial)
        for name in progress(self._jobs, "Comparing"):
            self._compare_job(name, self._jobs[name], environments)
        for group in groups:
            for environment in environments:
                self._compare_group(group, environment)
        self._contexts.add_shared_references()
        if self._loading:
            message = f"The implicit load of {counted(len(self._loading), 'job')} is not applied on either side."
            result.warnings.append(Problem("load-skipped", message, warning=True))
        result.differences = dict(sorted(result.differences.items(), key=_importance))
        return result

    def _is_same_everywhere(self, reference: Reference) -> bool:
        """Return whether a reference has one content, although each environment's runners may have their own.

        An OS variable or a file has only if an import chose it, or it is named after an environment.
        """
        if not reference.rules.shareable and "${" not in reference.target:
            return True
        return self._record.had("references", reference.target) or reference.target.startswith(self._prefixes)

    def _selected_jobs(self) -> dict[str, FoundJob]:
        """Return the jobs by the workspace's names. A build may only have its job's name in lower case."""
        existing, jobs = {name.casefold(): name for name in self._snapshot.job_names}, {}
        names = {source_name: self._names.job(source_name) for source_name in self._found.jobs}
        taken = set(names.values())
        for source_name, name in names.items():
            if name in self._names.selected_jobs:
                other = existing.get(source_name.casefold(), name)
                jobs[name if name.casefold() in existing or other in taken else other] = self._found.jobs[source_name]
        return jobs

    def _declarations(self) -> Iterator[Declared]:
        for group in self._found.groups.values():
            yield from (self._names.variable(name, group=group.name) for name in group.variables)
        for job in self._found.jobs.values():
            yield from (self._names.variable(name, job=job.name) for name in job.variables)

    def _shared_environments(self) -> list[str]:
        """Return the environments to compare in, and report those that only the source has."""
        existing = self._snapshot.environment_names
        if not self._spellings:  # Flows without a file of variables are the same in every environment.
            given = self._options.environment
            return [self._snapshot.environment(given).name] if given else sorted(existing.values())
        selected = sorted(self._names.selected_environments)
        for name in selected:
            if name.casefold() not in existing:
                self._result.add(Difference(Kind.ONLY_IN_SOURCE, "environment", name))
        return [name for name in selected if name.casefold() in existing]

    def _add_other_environments(self, groups: list[FoundGroup], shared: list[str], is_partial: bool) -> None:
        """Report the workspace's other environments. One is a difference unless it is known to have another origin."""
        stems = [f"schemas/{self._home(group)}" for group in groups] + [f"schemas/jobs/{job}" for job in self._jobs]
        has_record = any(self._record.had(stem, "exists") for stem in stems)
        names = set(self._snapshot.environment_names.values()) - self._spellings.keys() - set(shared)
        for name in _matching(names, self._options.only_environments):
            was_imported = any(self._record.has_in(name, stem) for stem in stems)
            if is_partial or self._options.environment or (has_record and not was_imported):
                self._result.others["environments"].append(name)
            else:
                self._result.add(Difference(Kind.ONLY_IN_WORKSPACE, "environment", name))

    def _add_other_jobs(self, is_partial: bool) -> None:
        """Report the workspace's other jobs. One is a difference unless it is known to have another origin."""
        has_record = bool(self._imported_jobs) or not self._found.jobs
        for name in _matching(self._snapshot.job_names.keys() - self._jobs.keys(), self._options.only_jobs):
            if is_partial or (has_record and name not in self._imported_jobs):
                self._result.others["jobs"].append(name)
            else:
                self._result.add(Difference(Kind.ONLY_IN_WORKSPACE, "job", name))

    def _compare_job(self, name: str, job: FoundJob, environments: list[str]) -> None:
        result, schema = self._result, self._snapshot.job(name)
        by_environment = {environment: self._job_contexts(job, environment) for environment in environments}
        if schema is None:
            if any(by_environment.values()) or not self._options.only_environments:
                result.add(Difference(Kind.ONLY_IN_SOURCE, "job", name))
            return
        for environment, contexts in by_environment.items():
            where = Where(environment, job=name)
            if not applies(schema.environments, environment):
                if any(contexts):
                    result.add(Difference(Kind.ONLY_IN_SOURCE, "job", name), where)
            elif not contexts:
                if schema.variables or schema.uses:
                    result.add(Difference(Kind.ONLY_IN_WORKSPACE, "job", name), where)
            else:
                plan = select(self._snapshot, Selection(environment, name))
                keys = {exported: key for exported, key in plan.selected if plan.entries[key].variable.export}
                for expected in contexts:
                    self._contexts.compare(where, expected, plan, keys)
                self._compare_loads(where, job, plan.loads, bool(schema.loads))
                result.jobs.add(name)
                result.environments.add(environment)

    def _job_contexts(self, job: FoundJob, environment: str) -> list[_Context]:
        """Return what the source gives a job in one of the workspace's environments, or nothing if it lacks the job."""
        spellings = self._spellings.get(environment, [""])
        if job.environments is not None:
            spellings = [name for name in spellings if name in job.environments]
        elif job.default_environment and (own := self._source.environments_of(job)):
            # In an environment that it lacks, a job runs on its default context.
            spellings = [name for name in spellings if name in own] or [job.default_environment]
        return self._merged(spellings, partial(self._source.of_job, job))

    def _merged(self, spellings: list[str], context_in: Callable[[str], _Context]) -> list[_Context]:
        """Return a context for each of the environments that win a merge. The others only add the names they lack."""
        ranked = [(self._names.rank(name), context_in(name)) for name in sorted(spellings, key=self._names.rank)]
        merged = {name: value for _, context in reversed(ranked) for name, value in context.items()}
        return [merged | context for rank, context in ranked if rank == ranked[0][0]]

    def _compare_loads(self, where: Where, job: FoundJob, ours: Sequence[Load], is_jobs_own: bool) -> None:
        """Compare whether a job has an implicit load, how it is read, and its path unless an OS variable is in it."""
        theirs, name = job.loads or (), where.job or ""
        if theirs or ours:
            self._loading.add(name)
        if ours:
            where = where._replace(file=ours[0].file, line=ours[0].line)
        if not theirs:
            if is_jobs_own and job.has_load_settings:
                self._result.add(Difference(Kind.ONLY_IN_WORKSPACE, "load", "load"), where)
            return
        # An import leaves it to the user to replace a load that it cannot translate.
        if theirs[0].path.startswith("${env:TALEND_LOAD_"):
            return
        if not ours:
            self._result.add(Difference(Kind.ONLY_IN_SOURCE, "load", "load"), where)
            return
        has_paths = not any("${env:" in load.path for load in (*theirs, *ours))
        texts = [", ".join(_described(load, has_paths) for load in loads) for loads in (theirs, ours)]
        if texts[0] != texts[1]:
            shown = self._contexts.shown("load", texts[0], texts[1])
            self._result.add(Difference(Kind.CHANGED, "load", "load", *shown), where)

    def _home(self, group: FoundGroup) -> str:
        return self._names.renames.schema(self._names.groups[group.name])

    def _compare_group(self, group: FoundGroup, environment: str) -> None:
        own = self._source.environments_of(group)
        spellings = [name for name in self._spellings.get(environment, ()) if name in own]
        for context in self._merged(spellings, partial(self._source.of_group, group)):
            expected, keys = {}, {}
            for name, value in context.items():
                declared = self._names.variable(name, group=group.name)
                variable, is_used = self._declared(declared), (group.name, name) in self._used
                if variable and applies(variable.environments, environment):
                    # After a merge, the jobs may have this group's value as an override.
                    if not (is_used and self._source_variable_counts[declared] > 1):
                        expected[name], keys[name] = value, variable.key
                elif not is_used and (variable or self._is_needed(declared)):
                    expected[name] = value
            keys = dict(self._left_over(group, context, environment)) | keys
            if expected or keys:
                plan = plan_for(self._snapshot, Selection(environment), keys.values())
                self._contexts.compare(Where(environment, group=self._home(group)), expected, plan, keys)
                self._result.groups.add(self._home(group))
                self._result.environments.add(environment)

    def _declared(self, declared: Declared) -> Variable | None:
        schema = self._snapshot.group(declared.schema)
        return schema.variables.get(declared.name) if schema else None

    def _is_needed(self, declared: Declared) -> bool:
        """Return whether the workspace should have a variable that no job gets.

        Beside jobs, it should only if the variable is new since an import, and so was not removed on purpose.
        """
        return not self._found.jobs or (bool(self._imported_jobs) and not self._was_imported(declared))

    def _was_imported(self, declared: Declared) -> bool:
        return self._record.had(f"schemas/{declared.schema}", f"variable {declared.name}")

    def _left_over(self, group: FoundGroup, context: _Context, environment: str) -> Iterator[tuple[str, str]]:
        """Yield the name and key of each imported variable that the group no longer has in the source."""
        schema = self._snapshot.group(self._home(group))
        absent = {self._names.variable(name, group=group.name) for name in group.variables.keys() - context.keys()}
        for name, variable in schema.variables.items() if schema else ():
            declared = Declared(variable.group, name)
            is_gone = self._source_variable_counts[declared] == (declared in absent) and name not in context
            is_ours = self._was_imported(declared) or not self._found.jobs
            if is_gone and is_ours and variable.export and applies(variable.environments, environment):
                yield name, variable.key


def _described(load: Load, with_path: bool) -> str:
    options = (("separator", load.separator != ";" and load.separator), ("encoding", load.encoding))
    return " ".join([load.path if with_path else "a file", *(f"({key} {text})" for key, text in options if text)])


def _matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    folded = [pattern.casefold() for pattern in patterns] or ["*"]
    return sorted(name for name in names if any(fnmatchcase(name.casefold(), pattern) for pattern in folded))


def _importance(item: tuple[Difference, list[Where]]) -> tuple[int, int, int, str]:
    difference, places = item
    subjects = ("environment", "job", "load", "variable")
    return subjects.index(difference.subject), list(Kind).index(difference.kind), -len(places), difference.name
