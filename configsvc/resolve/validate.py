"""Validate a whole Snapshot: every document, and every context that a runner could request at any time."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import accumulate

from configsvc.documents import unused_files
from configsvc.documents.contents import walk
from configsvc.documents.layout import Place
from configsvc.documents.schemas import Schema
from configsvc.documents.sealed_values import shared_keys
from configsvc.documents.snapshot import Snapshot
from configsvc.model import limits
from configsvc.model.definitions import Layer, Origin
from configsvc.model.problems import Problem, Refusal, as_draft_errors, unique
from configsvc.model.progress import Progress, silently
from configsvc.model.variables import applies
from configsvc.resolve.distinct import DistinctValues
from configsvc.resolve.evaluate import Evaluation, Stage, evaluate
from configsvc.resolve.pairs import PairChecker, Results
from configsvc.resolve.plan import Plan, Selection
from configsvc.resolve.rollout_checks import overlaps, readable_rollouts, stage_warnings
from configsvc.resolve.rollout_contexts import RolloutContexts
from configsvc.resolve.select import name_clashes, selected_variables
from configsvc.resolve.shared_secrets import shared_secrets_of_environments, without_repeats
from configsvc.resolve.variations import Variations


def validate(
    snapshot: Snapshot,
    environments: Collection[str] = (),
    fill: Callable[[Plan], Plan] | None = None,
    progress: Progress = silently,
    strict: bool = True,
    whole: Snapshot | None = None,
) -> list[Problem]:
    """Return all errors and warnings of these environments, or of all. Only `fill`, if given, reads references.

    `run.now` is treated as unknown, so that what is valid today stays valid. `strict` is for unpublished files, and
    turns some warnings into errors. If the Snapshot is a subset, `whole` is the project that it was taken from.
    """
    chosen = [snapshot.environment(name).name for name in environments or snapshot.environment_names.values()]
    paths = list(walk(snapshot.documents))
    if too_large := size_problem(len(paths), _sizes(snapshot, paths)):
        return [too_large]
    problems = [*unused_files.in_schemas(snapshot), *_schema_problems(snapshot)]
    distinct, results = DistinctValues(), Results()
    has_distinct = any(v.distinct for schema in snapshot.groups() + snapshot.jobs() for v in schema.variables.values())
    may_clash = _jobs_that_may_clash(snapshot)
    for environment in progress(snapshot.environment_names.values() if has_distinct else chosen, "Validating"):
        found: dict[Problem, None] = {}
        used: set[tuple[str, Origin]] = set()
        reading = fill if environment in chosen else None
        variations = Variations(snapshot, environment)
        pairs = PairChecker(variations, Stage.VALIDATION, reading, results, distinct)
        for plan, evaluation in _evaluations(variations, pairs, reading):
            unread = evaluate(plan._replace(readings={}), Stage.VALIDATION) if reading else evaluation
            distinct.add(plan.selection, unread.values)
            if environment in chosen:
                found |= dict.fromkeys([*evaluation.problems, *_hidden_overrides(plan)])
                used |= {(key, d.origin) for key, entry in plan.entries.items() for d in entry.definitions}
        if snapshot.rollouts(environment):
            contexts = RolloutContexts(snapshot, environment, reading, results, distinct, environment not in chosen)
            found |= dict.fromkeys(_rollout_problems(snapshot, environment, contexts, found))
            used |= contexts.used
        if environment in chosen:
            problems += [*found, *_environment_problems(snapshot, environment, used, may_clash)]
    problems += [problem for holder, problem in distinct.problems() if holder.environment in chosen]
    problems += without_repeats(shared_secrets_of_environments(snapshot, chosen, whole or snapshot), problems)
    sharing = shared_keys([snapshot.environment(name) for name in snapshot.environment_names.values()])
    problems += [problem for problem in sharing if problem.environment in chosen]
    return unique(as_draft_errors(problems) if strict else problems)


def _evaluations(
    variations: Variations, pairs: PairChecker, fill: Callable[[Plan], Plan] | None
) -> Iterator[tuple[Plan, Evaluation]]:
    for plan, cohorts in variations:
        yield plan, evaluate(fill(plan) if fill else plan, Stage.VALIDATION)
        yield from pairs.evaluations(plan, cohorts)


def _rollout_problems(
    snapshot: Snapshot, environment: str, contexts: RolloutContexts, known: Iterable[Problem]
) -> list[Problem]:
    """Return the problems that an environment has only with its rollouts."""
    rollouts, problems = readable_rollouts(snapshot, environment)
    conflicts = list(overlaps(rollouts))
    seen = {problem._replace(context=None) for problem in (*known, *problems)}
    for causes, plan, evaluation in contexts.evaluations({rollout.name for rollout, _ in conflicts}):
        for problem in [*evaluation.problems, *_hidden_overrides(plan)]:
            if (anywhere := problem._replace(context=None)) not in seen:
                seen.add(anywhere)
                problems.append(contexts.attributed(problem, causes, plan.selection.job))
    for rollout in contexts.checked:
        problems += stage_warnings(snapshot, rollout)
        for key, (_, origin, _) in rollout.settings.definitions.items():
            if rollout.place.job in snapshot.job_names and (key, origin) not in contexts.used:
                problems.append(_unused_override(key, rollout.place, origin))
    return [*problems, *contexts.problems, *(problem for _, problem in conflicts)]


def size_problem(count: int, sizes: Iterable[int]) -> Problem | None:
    """Return a problem if a project has too many documents or bytes. `sizes` is read no further than the limit."""
    hint = "Split it into several projects."
    if count > limits.REVISION_DOCUMENTS:
        return Problem("limit", f"The workspace is over the limit of {limits.REVISION_DOCUMENTS:,} documents.", hint)
    if any(total > limits.REVISION_BYTES for total in accumulate(sizes)):
        return limits.too_large("The workspace", limits.REVISION_BYTES).problem._replace(hint=hint)
    return None


def _sizes(snapshot: Snapshot, paths: list[str]) -> Iterator[int]:
    for path in paths:
        try:
            yield len(snapshot.documents.read(path))
        except Refusal:
            continue  # An unreadable document is reported when it is parsed.


def _schema_problems(snapshot: Snapshot) -> Iterator[Problem]:
    for schema in snapshot.groups() + snapshot.jobs():
        yield from schema.problems
        yield from snapshot.defaults(schema).all_problems
        yield from snapshot.fallback(schema).all_problems
        yield from snapshot.rules(schema)[1]


def _environment_problems(
    snapshot: Snapshot, environment: str, used: set[tuple[str, Origin]], may_clash: set[str]
) -> Iterator[Problem]:
    """Yield the problems of an environment's files, even of overridden values. `used` holds what any plan uses."""
    yield from unused_files.in_environment(snapshot, environment)
    yield from unused_files.among_jobs(snapshot, environment)
    yield from unused_files.among_customers(snapshot, environment)
    yield from unused_files.overrides_of_absent_jobs(snapshot, environment)
    for customer in snapshot.customers(environment):
        yield from unused_files.in_customer(snapshot, environment, customer)
    for job in snapshot.jobs():
        yield from unused_files.in_job(snapshot, environment, job.name)
        if job.name in may_clash and applies(job.environments, environment):
            yield from name_clashes(job, selected_variables(snapshot, Selection(environment, job.name)))
    for place in snapshot.places(environment):
        settings = snapshot.settings(place)
        yield from settings.all_problems
        if (owner := snapshot.job(place.job or "")) and applies(owner.environments, environment):
            yield from (
                _unused_override(k, place, d.origin)
                for k, d in settings.definitions.items()
                if (k, d.origin) not in used
            )


def _jobs_that_may_clash(snapshot: Snapshot) -> set[str]:
    """Return the jobs of which two variables may share a name. This is a fast filter for `name_clashes`."""

    @cache
    def exported(group: str) -> dict[str, str]:
        schema = snapshot.group(group)
        return {name: variable.exported_name for name, variable in schema.variables.items()} if schema else {}

    def may_clash(job: Schema) -> bool:
        names = [variable.exported_name for variable in job.variables.values()]
        for use in job.uses:
            of_group = exported(use.group)
            used = [of_group.get(name, name) for name in use.names] if use.names else of_group.values()
            names += [use.prefix + name for name in used] if use.prefix else used
        return len(set(names)) < len(names)

    return {job.name for job in snapshot.jobs() if may_clash(job)}


def _unused_override(key: str, place: Place, origin: Origin) -> Problem:
    message = f"The job {place.job} does not use this variable, so the override has no effect."
    hint = "Add it to the job's `uses`, or remove the override."
    return Problem("unused-override", message, hint, origin.file, origin.line, place.environment, key, warning=True)


def _hidden_overrides(plan: Plan) -> Iterator[Problem]:
    environment = plan.selection.environment
    for key, entry in plan.entries.items() if plan.selection.label else ():
        origin = entry.winner.origin if entry.winner else None
        if origin and origin.layer is Layer.GROUP and origin.environment == environment:
            for hidden in (d.origin for d in entry.definitions if d.origin.layer > Layer.GROUP):
                message = f"This hides the override that {environment} would inherit from {hidden}."
                hint = f"If that override should apply here too, repeat it in {environment}."
                yield Problem(
                    "hidden-override", message, hint, origin.file, origin.line, environment, key, warning=True
                )
