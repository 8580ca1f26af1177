"""`ctx rollout`."""

from datetime import UTC, datetime, timedelta
from typing import Any

import click

from configsvc.cli.shared.editing import check_one_file, reporting_refusal, values_argument
from configsvc.cli.shared.invocation import author, stores, workspace
from configsvc.cli.shared.options import Duration, combine, completer_for, format_option, name_option, store_options
from configsvc.cli.shared.output import local_time, print_json, print_problems, say
from configsvc.cli.shared.rollout_output import audience, print_rollouts, rollout_record
from configsvc.cli.shared.selection import target_options
from configsvc.commands.rollout.add import add_rollout
from configsvc.commands.rollout.cancel import cancel_rollout
from configsvc.commands.rollout.finish import finish_rollout
from configsvc.commands.rollout.status import list_rollouts
from configsvc.commands.shared.save import Saved
from configsvc.commands.shared.sync.own_requests import keeping_base, waiting_requests
from configsvc.commands.shared.times import read_duration, read_moment, read_now
from configsvc.model.dates import read_datetime
from configsvc.model.rollouts import RolloutStage, Schedule
from configsvc.model.text import listed
from configsvc.resolve.plan import Selection

_existing_rollout = combine(
    click.argument("name", shell_complete=completer_for("rollouts")),
    store_options,
    name_option("--env", "environment", "The environment. The default is CTX_ENV.", envvar="CTX_ENV", required=True),
)


class _ZonedTime(click.ParamType[datetime]):
    """A time with its zone. The file is read on other machines, so the local zone is only suggested."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        if value == "now" or (value.startswith("+") and read_duration(value[1:])):
            return read_now("+0s" if value == "now" else value).replace(microsecond=0)
        if (local := read_moment(value.strip(), end=False)) is None:
            self.fail("write a time like 2027-01-09T02:00Z, '2027-01-09 03:00+01:00' or +6h.", param, ctx)
        if not ((time := read_datetime(value.strip(), None)) and time.tzinfo):
            spelt = local.isoformat(timespec="seconds" if local.second else "minutes")
            self.fail(f"the time needs a zone. For this machine's, write {spelt}.", param, ctx)
        return time


class _TimeOrDelay(click.ParamType[datetime | timedelta]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime | timedelta:
        return read_duration(value.removeprefix("+")) or _ZonedTime().convert(value, param, ctx)


@click.group()
def rollout() -> None:
    """Schedule a change of values: from a time, for some jobs or customers first, or until a time.

    \b
    Example:
      ctx rollout list
    """


@rollout.command()
@click.argument("name")
@values_argument
@target_options
@click.option("--from", "start", type=_ZonedTime(), default="now", help="When it begins. The default is now.")
@click.option("--until", type=_ZonedTime(), help="When the old values come back.")
@click.option("--for", "duration", type=Duration(), help="End this long after --from, such as 6h.")
@name_option("--first-customer", "customers", "Begin with this customer. Can be repeated.", multiple=True)
@name_option("--first-job", "jobs", "Begin with this job. Can be repeated.", multiple=True)
@click.option("--then", type=_TimeOrDelay(), help="When everyone else follows, or how long after --from, such as 1d.")
@click.option(
    "--after-successes",
    "successes",
    type=click.IntRange(1),
    metavar="N",
    help="Everyone else also waits until this many runs have succeeded with it.",
)
@click.option("--description", default="", help="What it is for.")
def add(name: str, values: list[tuple[str, str]], selection: Selection, description: str, **timing: Any) -> None:
    """Write a rollout: a `ctx set` with a schedule. Times need a zone.

    As in `ctx set`, --job, --instance and --customer make the values an override. --first-job and --first-customer
    choose the runs that get them first.

    \b
    Examples:
      ctx rollout add backfill batch_size=20000 --env Production --job load_employees --for 6h
      ctx rollout add pool hr_db.pool_max=12 --env Production --first-customer acme --then 1d
    """
    if "=" in name:
        raise click.UsageError("Give the rollout's name before the values.")
    schedule = _schedule(**timing)
    with reporting_refusal():
        saved = add_rollout(workspace(), name, check_one_file(selection), values, schedule, description)
    _print_saved(saved, "Wrote")
    say("`ctx push` publishes it." if stores().is_named else "Runs that read these files follow it already.")


def _schedule(
    start: datetime,
    until: datetime | None,
    duration: timedelta | None,
    customers: tuple[str, ...],
    jobs: tuple[str, ...],
    then: datetime | timedelta | None,
    successes: int | None,
) -> Schedule:
    if until and duration:
        raise click.UsageError("Give --until or --for, not both.")
    if (then or successes) and not (jobs or customers):
        raise click.UsageError("--then and --after-successes need --first-customer or --first-job.")
    try:
        until = start + duration if duration else until
        second = start + then if isinstance(then, timedelta) else then or start
    except OverflowError:
        raise click.UsageError("That is too far in the future.") from None
    if second < start:
        raise click.UsageError("--then is before --from, which is now unless you give it.")
    if until and until <= max(second, datetime.now(UTC)):
        cause = "which is in the past" if until > second else f"before its {'last stage' if then else 'start'}"
        raise click.UsageError(f"The rollout would end at {local_time(until)}, {cause}.")
    first = RolloutStage(start, tuple(dict.fromkeys(jobs)), tuple(dict.fromkeys(customers)))
    rest = [RolloutStage(second, after_successes=successes or 0)] if then or successes else []
    return Schedule((first, *rest), until)


@rollout.command("list")
@store_options
@name_option("--env", "environment", "Only this environment.")
@format_option("table", "json")
def list_command(environment: str | None, output: str) -> None:
    """Show each rollout's stage, who has it, how their runs went, and what comes next.

    A rollout that was edited since it was published is shown in both versions.

    \b
    Example:
      ctx rollout list --env Production
    """
    statuses = list_rollouts(stores(), environment)
    if output == "json":
        print_json({"rollouts": [*map(rollout_record, statuses)]})
    elif statuses:
        print_rollouts(statuses)
        if not all(status.is_published for status in statuses):
            _print_waiting("is waiting")
    else:
        say("There are no rollouts. `ctx rollout add` writes one.")


@rollout.command()
@_existing_rollout
def finish(name: str, environment: str) -> None:
    """Move the values of a rollout that has reached everyone into the ordinary files, and delete it.

    \b
    Example:
      ctx rollout add pool hr_db.pool_max=12 --env Production
      ctx rollout finish pool --env Production
    """
    with reporting_refusal(), keeping_base(stores()):
        saved, finished, inheriting = finish_rollout(stores(), environment, name)
    _print_saved(saved, "Changed", removed=finished.file)
    if until := finished.schedule.until:
        unchanged = f"gets anything different now, but the values no longer end at {local_time(until)}"
    else:
        unchanged = "gets anything different"
    say(f"No run in {finished.place.environment} {unchanged}.")
    if inheriting:
        say(f"{listed(inheriting)} now {'inherit' if inheriting[1:] else 'inherits'} the new values.")


@rollout.command()
@_existing_rollout
def cancel(name: str, environment: str) -> None:
    """Delete a rollout. Those who have it go back to the old values as soon as that is published.

    \b
    Example:
      ctx rollout add pool hr_db.pool_max=12 --env Production
      ctx rollout cancel pool --env Production
    """
    with reporting_refusal(), keeping_base(stores()):
        saved, versions = cancel_rollout(stores(), environment, name)
    _print_saved(saved, "Removed")
    is_named = stores().is_named
    # Without a named store, runs read the files.
    live = next((each for each in versions if (each.is_published if is_named else each.is_in_files)), None)
    if live and live.reached:
        when = "Once you push this, the old values are" if is_named else "The old values are"
        say(f"{when} back for {audience(live.rollout, live.reached)}.")
    elif live and is_named and not live.has_ended:
        say("No run has it yet, but it still begins unless you push this.")
    elif versions:
        say("No run has it.")
    if not is_named and any(each.is_published for each in versions):
        say("It stays in the store until you push this.")
    if any(not each.is_published for each in versions):
        _print_waiting("may still publish the rollout, unless you reject it")


@rollout.command()
@_existing_rollout
def resume(name: str, environment: str) -> None:
    """Let the later stages of a rollout begin, after a failed run has paused it. Those that are due begin at once.

    It needs an editor or an approver, and in a protected environment an approver. It takes effect without a push.

    \b
    Example:
      ctx rollout resume new_warehouse --env Production
    """
    opened = stores()
    opened.refuse_missing_store()
    pause = opened.store.rollouts.resume(environment, name, author())
    say(f"Resumed {name}, which the run {pause.run} had paused at {local_time(pause.start)}.")
    say("The stages that are due begin now. `ctx rollout list` shows who has it.")


def _print_waiting(state: str) -> None:
    for number in waiting_requests(stores()):
        say(f"Change request {number} was pushed from these files and {state}: ctx change show {number}")


def _print_saved(saved: Saved, done: str, removed: str | None = None) -> None:
    print_problems(saved.warnings)
    say(*(f"{'Removed' if file == removed else done} {file}" for file in saved.files))
