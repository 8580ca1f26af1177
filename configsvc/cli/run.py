"""`ctx run`."""

import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import click

from configsvc.cli.shared.invocation import directory
from configsvc.cli.shared.options import not_empty
from configsvc.cli.shared.output import crash_message, print_problems, say
from configsvc.cli.shared.selection import selection_options
from configsvc.commands.run import launch
from configsvc.commands.shared.arguments import Arguments
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import counted
from configsvc.runner.delivery import KINDS
from configsvc.runner.process.supervisor import Interrupted, exit_by_signal
from configsvc.workspace.folder import find

_BAR_WIDTH = 30
_MAX_FAILED_ROWS = 20


class _RunCommand(click.Command):
    """Exits with 125 on any failure of ctx itself, so that every other exit status is the job's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            words = list(args)
            rest = super().parse_args(ctx, args)
            command = ctx.params.get("command") or ()
            if not ctx.resilient_parsing and words[-len(command) - 1 :][:1] != ["--"]:
                self._check_missing_separator(ctx, command)
            return rest
        except click.ClickException as failure:
            failure.show()
            ctx.exit(launch.REFUSED)

    def _check_missing_separator(self, ctx: click.Context, command: Sequence[str]) -> None:
        from shutil import which

        if "--" in command and not which(command[0]):
            raise click.UsageError(f"Only flags come before `--`. To name a job, write --job {command[0]}.", ctx)
        flags = {flag for option in self.params if isinstance(option, click.Option) for flag in option.opts}
        if late := next((flag for word in command[1:] if (flag := word.partition("=")[0]) in flags), None):
            message = (
                f"{late} comes after the command. Put ctx's flags first, then `--`, then the command with its own."
            )
            raise click.UsageError(message, ctx)

    def invoke(self, ctx: click.Context) -> None:
        status = launch.REFUSED
        try:
            if returns := ctx.params["returns"]:
                from configsvc.commands.run import returns_file

                inputs = filter(None, (ctx.params["each"], *ctx.params["loads"]))
                returns_file.clear(returns, inputs, find(directory(ctx)))
            status = super().invoke(ctx)
        except click.ClickException as failure:
            failure.show()
        except Refusal as refusal:
            print_problems(refusal.problems)
        except KeyboardInterrupt:
            exit_by_signal(signal.SIGINT)
            status = 128 + signal.SIGINT
        except Interrupted as interruption:
            exit_by_signal(interruption.number)
            raise
        except Exception as failure:
            click.echo(crash_message(failure), err=True)
        ctx.exit(status)


class _ProgressBar:
    """Prints a new line for each update, since redrawing one line would erase the jobs' output."""

    def __init__(self) -> None:
        self._done = self._failed = 0
        self._shown = time.monotonic()
        self._lock = Lock()
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()

    def advance(self, finished: launch.Finished, total: int) -> None:
        with self._lock:
            self._done += 1
            self._failed += bool(finished.status)
            if total > 1 and self._is_terminal and (self._done == total or time.monotonic() - self._shown >= 1):
                self._shown, bar = time.monotonic(), "#" * (_BAR_WIDTH * self._done // total)
                say(f"[{bar:.<{_BAR_WIDTH}}] {self._done:,}/{total:,} rows, {self._failed:,} failed")


@click.command(cls=_RunCommand, context_settings={"allow_interspersed_args": False})
@selection_options
@click.option(
    "--like",
    metavar="RUN",
    is_eager=True,
    callback=not_empty,
    help="Repeat a run, with its selection, version, time, inputs and options, and today's secrets. It needs no --env.",
)
@click.option(
    "--as",
    "kind",
    type=click.Choice(KINDS),
    help="How the job gets its context. The default is env. With mount, it gets only the files of --mount.",
)
@click.option(
    "--mount",
    "mounts",
    multiple=True,
    metavar="NAME=FORMAT",
    help="Also put the context in a private file, whose path replaces {mount:NAME} in the command. Can be repeated.",
)
@click.option(
    "--mount-dir-var",
    metavar="VAR",
    callback=not_empty,
    help="The OS variable that names the folder of the mounted files. The default is CTX_MOUNT_DIR.",
)
@click.option("--prefix", help="Add this prefix to each name.")
@click.option("--upper/--no-upper", default=None, help="Convert names to upper case.")
@click.option("--qualify/--no-qualify", default=None, help="Use group.name as each value's name.")
@click.option("--no-mask", is_flag=True, help="Do not mask secrets in the job's output.")
@click.option(
    "--each",
    type=Path,
    metavar="ROWS",
    help="Run the job for each row of a CSV or xlsx file. Use - for standard input.",
)
@click.option(
    "--ignore-column",
    "ignore_columns",
    multiple=True,
    metavar="NAME",
    help="Ignore this column of the rows. Can be repeated.",
)
@click.option("--parallel", type=int, default=1, metavar="N", help="Run up to N rows at once.")
@click.option("--keep-going", is_flag=True, help="Continue with the other rows after one fails.")
@click.option("--returns", type=Path, metavar="FILE", help="Write the job's results to FILE as JSON lines.")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def run(arguments: Arguments, no_mask: bool, **rest: Any) -> int:
    """Run a job with its validated context.

    The exit status is the job's. If there is any problem, the job is not started and the status is 125.

    \b
    Examples:
      ctx run --env Production --job archive_files -- printenv target
      ctx run --env Production --job archive_files --mount app.json=json -- cat {mount:app.json}
      ctx run --env Production --job load_employees --returns rows.jsonl -- ctx return nb_line=3
    """
    options = launch.RunOptions(mask=not no_mask, **rest)
    codes: set[str] = set()

    def report(problems: Sequence[Problem]) -> None:
        codes.update(problem.code for problem in problems)
        print_problems(problems)

    outcome = launch.run(arguments, options, report, _ProgressBar().advance)
    failed = [one for one in outcome.finished if one.status]
    if failed and not outcome.interrupted and "audit-unwritten" not in codes:
        from configsvc.commands.runs.after_failure import failure_notes

        say(*failure_notes(arguments, [one.run for one in failed]))
    if options.each:
        say(*(f"{options.each}:{one.line}: exit status {one.status}" for one in failed[:_MAX_FAILED_ROWS]))
        rows = counted(len(outcome.finished) + outcome.not_started, "row")
        done = len(outcome.finished) - len(failed)
        say(f"{rows}: {done:,} succeeded, {len(failed):,} failed, {outcome.not_started:,} not started.")
    if outcome.interrupted and outcome.status == 128 + outcome.interrupted:
        exit_by_signal(outcome.interrupted)
    return outcome.status
