"""Write a rollout's document, for `ctx rollout add`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from shlex import join

from configsvc.commands.set import settable_variable, starting_value_warnings
from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.value_entries import as_yaml, scope_for
from configsvc.documents.layout import check_name
from configsvc.documents.rollouts import Rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.writer import flow, string
from configsvc.model.problems import SECRET_LITERAL, Problem, Refusal, refuse_errors
from configsvc.model.rollouts import RolloutStage, Schedule
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace


def add_rollout(
    workspace: Workspace,
    name: str,
    selection: Selection,
    values: Sequence[tuple[str, str]],
    schedule: Schedule,
    description: str = "",
) -> Saved:
    """Write a new rollout, unless it adds a validation error. The values are text as `ctx set` takes it."""
    check_name("rollout", name)
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        where = check_selection(snapshot, selection)
        for other in snapshot.rollouts(where.environment).values():
            if other.name.casefold() == name.casefold():
                message = f"{where.environment} already has the rollout {other.name}."
                raise Refusal(Problem("exists", message, "Edit its file, or choose another name.", other.file))
        scope = scope_for(snapshot, where)
        texts = {settable_variable(snapshot, scope, where, typed): text for typed, text in values}
        lines = {variable.key: as_yaml(text, variable) for variable, text in texts.items()}
        path = f"environments/{where.environment}/rollouts/{name}.yaml"
        draft.write(path, "".join(f"{line}\n" for line in _document(description, where, lines, schedule)).encode())
        written = Snapshot(draft.after).rollouts(where.environment)[name]
        refuse_errors(_with_seal_command(problem, written) for problem in written.settings.all_problems)
        saved = save(draft)
    return saved._replace(warnings=[*saved.warnings, *starting_value_warnings(v.key for v in texts if v.state)])


def _with_seal_command(problem: Problem, rollout: Rollout) -> Problem:
    if problem.code != SECRET_LITERAL:
        return problem
    options = "--env", rollout.place.environment, "--rollout", rollout.name
    command = join(["ctx", "secret", "set", problem.variable or "NAME", *options])
    hint = f"Give a reference such as {{env: NAME}}. To seal a value, replace that afterwards with `{command}`."
    return problem._replace(hint=hint)


def _document(description: str, where: Selection, values: Mapping[str, str], schedule: Schedule) -> Iterator[str]:
    fields = {"description": description, "job": where.job, "instance": where.instance, "customer": where.customer}
    yield from (f"{key}: {string(text)}" for key, text in fields.items() if text)
    yield "set:"
    yield from (f"  {flow(key)}: {line}" for key, line in values.items())
    yield "stages:"
    yield from (f"  - {{{', '.join(_stage_fields(stage))}}}" for stage in schedule.stages)
    if schedule.until:
        yield f"until: {_written(schedule.until)}"


def _stage_fields(stage: RolloutStage) -> Iterator[str]:
    yield f"from: {_written(stage.start)}"
    for key, names in (("jobs", stage.jobs), ("customers", stage.customers)):
        if names:
            yield f"{key}: [{', '.join(map(string, names))}]"
    if stage.after_successes:
        yield f"after_successes: {stage.after_successes}"


def _written(time: datetime) -> str:
    """Write a time in the zone that it was given in, since reviewers think in that one too."""
    return time.isoformat(timespec="auto" if time.second or time.microsecond else "minutes").replace("+00:00", "Z")
