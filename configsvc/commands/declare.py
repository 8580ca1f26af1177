"""Add a variable to a group's or a job's schema, for `ctx declare`."""

from collections.abc import Mapping, Sequence

from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.value_entries import as_yaml
from configsvc.documents.layout import bad_group_name, check_name
from configsvc.documents.schema_reader import needs_secret_option
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml import writer as yaml_text
from configsvc.model.problems import UNMARKED_SECRET, Problem, Refusal, Status, closest, refuse_errors, unknown
from configsvc.model.variables import JOB, Variable
from configsvc.workspace.draft import drafting
from configsvc.workspace.folder import Workspace

Options = Mapping[str, str | bool | Sequence[str]]
"""A variable's options as the user typed them, by their keys in a schema."""


def declare(workspace: Workspace, name: str, options: Options, job: str | None = None, new: bool = False) -> Saved:
    """Declare `GROUP.NAME`, or a job's own variable. The values that it still needs are returned as warnings.

    An unknown group is added. If its name looks like a typo, that needs `new`.
    """
    key = name if job is None else f"{JOB}.{name.removeprefix(f'{JOB}.')}"
    variable = Variable(
        key,
        type=str(options.get("type", "string")),
        items=str(options.get("items", "string")),
        required=options.get("required") is not False,
        export_as=str(options.get("export_as", "")) or None,
    )
    with drafting(workspace) as draft:
        snapshot = Snapshot(draft.before)
        path = _group_path(snapshot, variable, new) if job is None else _job_path(snapshot, job)
        schema = snapshot.job(job) if job else snapshot.group(variable.group)
        if schema and (known := schema.variables.get(variable.name)):
            hint = "Change its options in this file, or its value with `ctx set`."
            raise Refusal(Problem("exists", "It is declared already.", hint, path, known.line, variable=key))
        if "secret" not in options and needs_secret_option(variable):
            message = "It is named like a password, so it must say whether it is secret."
            raise Refusal(Problem(UNMARKED_SECRET, message, "Add --secret or --no-secret.", variable=key))
        with draft.edit(path) as document:
            document.set(("variables", variable.name), _as_line(options, variable))
        # A variable has to be declared before its values can be set.
        return save(draft, is_to_do=lambda problem: (problem.code, problem.variable) == ("missing-value", key))


def _job_path(snapshot: Snapshot, job: str) -> str:
    if job not in snapshot.job_names:
        raise Refusal(unknown("job", job, snapshot.job_names))
    return snapshot.layout.path_for(f"schemas/jobs/{job}")


def _group_path(snapshot: Snapshot, variable: Variable, new: bool) -> str:
    group = variable.group
    if not variable.name or group == JOB:
        hint = "Write GROUP.NAME, or add --job for a job's own variable."
        raise Refusal(Problem("bad-name", "The name does not say which group it is for.", hint, status=Status.USAGE))
    if group not in snapshot.group_names:
        refuse_errors(filter(None, [bad_group_name(group)]))
        check_name("group", group)
        problem = unknown("group", group, snapshot.group_names)
        if group.casefold() in map(str.casefold, snapshot.group_names):
            raise Refusal(problem)  # On Windows and macOS, both would be one file.
        if not new and closest(group, snapshot.group_names):
            raise Refusal(problem._replace(hint=f"{problem.hint} To add it, use --new."))
    return snapshot.layout.path_for(f"schemas/{group}")


def _as_line(options: Options, variable: Variable) -> str:
    def text(option: str, value: str | bool | Sequence[str]) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            return yaml_text.flow([*value])
        return as_yaml(value, variable) if option == "default" else yaml_text.flow(value)

    return "{" + ", ".join(f"{option}: {text(option, value)}" for option, value in options.items()) + "}"
