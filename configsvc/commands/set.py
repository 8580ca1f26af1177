"""Set values in the files that selections refer to, for `ctx set`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from shlex import join

from configsvc.commands.shared.save import Saved, save
from configsvc.commands.shared.value_entries import (
    as_yaml,
    check_customer,
    check_declaration,
    key_in_file,
    place_of,
    scope_for,
    variable_named,
    written_keys,
)
from configsvc.documents import layout
from configsvc.documents.name_lookup import Scope
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import SECRET_LITERAL, Problem, Refusal, closest, unknown
from configsvc.model.variables import Variable
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import check_selection
from configsvc.review.hidden_values import hidden_by_rollouts
from configsvc.workspace.draft import Draft, drafting
from configsvc.workspace.folder import Workspace


def set_values(
    workspace: Workspace, selections: Iterable[Selection], values: Sequence[tuple[str, str]], new: bool = False
) -> Saved:
    """Set values for all selections or none. Each is literal text, unless it is written like `{vault: ...}`.

    An unknown customer or instance is added. If its name looks like a typo, that needs `new`.
    """
    with drafting(workspace) as draft:
        snapshot, written = Snapshot(draft.before), set[tuple[str, str]]()
        state = set[str]()
        for selection in selections:
            where = with_new_names(snapshot, selection, new)
            written |= set_in(draft, snapshot, where, values)
            if (job := snapshot.job(where.job) if where.job else None) is not None:
                state |= {each.key for each in job.variables.values() if each.state}
        try:
            saved = save(draft, written=written)
        except Refusal as refusal:
            raise Refusal(*map(_with_seal_command, refusal.problems)) from None
    starting = starting_value_warnings(state.intersection(key for _, key in written))
    return saved._replace(warnings=[*saved.warnings, *starting, *hidden_by_rollouts(snapshot, written)])


def starting_value_warnings(keys: Iterable[str]) -> list[Problem]:
    """Return the warnings for setting state variables in the files."""
    message = "This is only its starting value, which a job that has saved its state no longer gets."
    hint = "To change the state, use `ctx state set`."
    return [Problem("starting-value", message, hint, variable=key, warning=True) for key in sorted(keys)]


def _with_seal_command(problem: Problem) -> Problem:
    """Fill in the command that the refusal of a clear secret suggests."""
    if problem.code != SECRET_LITERAL or not (place := layout.place_of(problem.file or "")):
        return problem
    from configsvc.importers.writer.sealing import set_command

    command = join(set_command(place, problem.variable or "NAME"))
    return problem._replace(hint=problem.hint.replace("ctx secret set NAME --env ENV", command))


def set_in(
    draft: Draft,
    snapshot: Snapshot,
    where: Selection,
    values: Iterable[tuple[str, str]],
    to_yaml: Callable[[str, Variable], str] = as_yaml,
) -> set[tuple[str, str]]:
    """Set the values for one selection, and return the file and the variable of each."""
    scope = scope_for(snapshot, where)
    by_file: dict[str, dict[Variable, str]] = defaultdict(dict)
    for name, text in values:
        variable = settable_variable(snapshot, scope, where, name)
        by_file[snapshot.layout.path_for(place_of(where, variable).stem)][variable] = to_yaml(text, variable)
    for path, lines in by_file.items():
        with draft.edit(path) as document:
            written = written_keys(document, scope, where)
            document.change({(written.get(v.key) or key_in_file(where, v),): line for v, line in lines.items()})
    return {(path, variable.key) for path, lines in by_file.items() for variable in lines}


def settable_variable(snapshot: Snapshot, scope: Scope, where: Selection, name: str) -> Variable:
    """Find a variable by its name, and refuse it if it cannot get a value for this selection."""
    variable = variable_named(snapshot, scope, name)
    check_declaration(scope, variable)
    check_customer(where, variable)
    return variable


def with_new_names(snapshot: Snapshot, where: Selection, new: bool) -> Selection:
    """Check a selection, whose customer or instance need not exist yet."""
    environment = check_selection(snapshot, Selection(where.environment, where.job)).environment
    for kind, name, known in (
        ("customer", where.customer, snapshot.customers(environment)),
        ("instance", where.instance, snapshot.instances(environment, where.job) if where.job else []),
    ):
        if name is not None and name not in known:
            layout.check_name(kind, name)
            if not new and closest(name, known):
                problem = unknown(kind, name, known, f"in {environment}")
                raise Refusal(problem._replace(hint=f"{problem.hint} To add it, use --new."))
    return where._replace(environment=environment)
