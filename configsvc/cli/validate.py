"""`ctx validate`."""

import os
from collections.abc import Iterator, Sequence

import click

from configsvc.cli.shared.invocation import new_run, stores_with_progress, workspace
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_problems, printable, problem_subject, say
from configsvc.commands import validate as validation
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.text import counted

_LINE_BREAKS = "\r\n"
_MAX_ANNOTATIONS = 10


@click.command()
@store_options
@name_option("--env", "environments", "Only this environment. Can be repeated.", multiple=True)
@click.option("--live", is_flag=True, help="Also read secrets, OS variables and files. No credentials are created.")
@format_option("text", "json", "github")
def validate(environments: tuple[str, ...], live: bool, output: str) -> None:
    """Check every environment, customer, job and instance.

    \b
    Examples:
      ctx validate
      ctx validate --env Staging --live
    """
    found = workspace()
    snapshot = Snapshot(found)
    try:
        with stores_with_progress() as stores:
            problems = validation.validate(snapshot, new_run(), environments, live, stores.progress)
    except Refusal as refusal:
        problems = refusal.problems
    if output == "json":
        warnings = [problem for problem in problems if problem.warning]
        print_json({"problems": [*map(Problem.record, errors(problems))], "warnings": [*map(Problem.record, warnings)]})
    elif output == "github":
        # GitHub wants paths from the top of the repository, which is where its jobs start.
        top = os.path.relpath(found.root, os.environ.get("GITHUB_WORKSPACE", "."))
        print_lines(_annotations(problems, top))
    else:
        print_problems(problems)
    if errors(problems):
        raise SystemExit(Refusal(*problems).status)
    if output == "text":
        sizes = (len(environments or snapshot.environment_names), len(snapshot.group_names), len(snapshot.job_names))
        say(f"Valid: {', '.join(map(counted, sizes, ('environment', 'group', 'job')))}.")


def _annotations(problems: Sequence[Problem], top: str) -> Iterator[str]:
    """Format problems as GitHub annotations.

    GitHub attaches only the first few of each level to their files. Its log shows all of them but without locations, so
    the location is added to the text when there are more.
    """
    errors_found = len(errors(problems))
    warnings_found = len(problems) - errors_found
    is_truncated = max(errors_found, warnings_found) > _MAX_ANNOTATIONS
    if is_truncated:
        yield (
            f"::notice title=ctx validate::{counted(errors_found, 'error')} and {counted(warnings_found, 'warning')} "
            f"in all. GitHub annotates only {_MAX_ANNOTATIONS} of each, so see this step's log for the rest."
        )
    yield from (_annotation(problem, top, include_location=is_truncated) for problem in problems)


def _annotation(problem: Problem, top: str, include_location: bool) -> str:
    def escaped(text: str, specials: str) -> str:
        return printable("".join(f"%{ord(c):02X}" if c in specials else c for c in text))

    file = problem.file and os.path.normpath(os.path.join("" if top.startswith("..") else top, problem.file))
    properties = {"file": file and file.replace(os.sep, "/"), "line": problem.line, "title": problem.code}
    listed = ",".join(
        f"{key}={escaped(str(value), '%:,' + _LINE_BREAKS)}" for key, value in properties.items() if value
    )
    place = include_location and ":".join(str(properties[key]) for key in ("file", "line") if properties[key])
    text = "\n".join(filter(None, (problem_subject(problem), problem.message, problem.hint, place or None)))
    return f"::{'warning' if problem.warning else 'error'} {listed}::{escaped(text, '%' + _LINE_BREAKS)}"
