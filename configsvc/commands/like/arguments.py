"""Turn the arguments of `ctx run --like RUN` into those of the run that it repeats."""

from configsvc.commands.runs.find import LAST
from configsvc.commands.runs.plans import require_same_files, selection_of, stages_of_run
from configsvc.commands.shared.arguments import Arguments, usage_error
from configsvc.commands.shared.stores import Stores
from configsvc.model.problems import Problem, Refusal
from configsvc.model.runs import REFERENCE, RecordedRun
from configsvc.resolve.plan import Selection
from configsvc.resolve.recorded_inputs import NOT_RECORDED
from configsvc.runner import RUN_VARIABLE


def arguments_like(run_id: str, arguments: Arguments, stores: Stores) -> Arguments:
    """Return the arguments with the run's selection and version, or raise Refusal if it cannot be repeated."""
    checks = {
        "--like reads that run's version, so it takes neither --at nor --draft.": arguments.at or arguments.draft,
        f"--like needs a run's ID, since `{LAST}` may be anyone's run in any environment. See `ctx runs list`.": (
            run_id == LAST
        ),
        "--like needs the store, so it does not take --max-stale.": arguments.max_stale,
        f"--like starts a job tree of its own. Inside a run, unset {RUN_VARIABLE} first.": arguments.parent,
    }
    if any(checks.values()):
        raise usage_error(*(message for message, failed in checks.items() if failed))
    run = stores.store.runs.get(run_id)
    _refuse_other_selection(run, arguments.selection)
    if run.details is None or run.details.incomplete:
        message = f"Run {run.id} cannot be repeated, because the record of its inputs is missing or incomplete."
        hint = f"To give them yourself, use {'--draft' if run.revision is None else f'--at {run.revision}'} and --set."
        raise Refusal(Problem(NOT_RECORDED, message, hint))
    if arguments.loads and not any(given.omitted and given.source != REFERENCE for given in run.details.inputs):
        raise usage_error("With --like, --load supplies only values that were not recorded. To replace one, use --set.")
    if run.revision is None:
        require_same_files(stores, run)
    at = None if run.revision is None else str(run.revision)
    return arguments._replace(selection=selection_of(run), at=at, draft=at is None, like=run, when=stages_of_run(run))


def _refuse_other_selection(run: RecordedRun, asked: Selection) -> None:
    """Refuse an option that contradicts the run. One that agrees with it is harmless."""
    options = {
        "--env or CTX_ENV": (asked.environment, run.environment),
        "--job": (asked.job, run.job),
        "--instance": (asked.instance, run.instance),
        "--customer": (asked.customer, run.customer),
        "--group": (", ".join(sorted(asked.groups)), ", ".join(sorted(run.groups))),
    }
    if asked.environment.casefold() == run.environment.casefold():
        del options["--env or CTX_ENV"]
    if conflicts := [
        f"{option} says {given}, but run {run.id} had {recorded or 'none'}. Leave it out."
        for option, (given, recorded) in options.items()
        if given and given != recorded
    ]:
        raise usage_error(*conflicts)
