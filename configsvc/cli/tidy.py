"""`ctx tidy`."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby
from textwrap import shorten

import click

from configsvc.cli.shared.editing import reporting_refusal
from configsvc.cli.shared.invocation import stores, workspace
from configsvc.cli.shared.options import format_option
from configsvc.cli.shared.output import print_json, print_lines, print_problems, printable, styled
from configsvc.cli.shared.refactoring import conclusion
from configsvc.commands.shared.sync.own_requests import keeping_base
from configsvc.commands.tidy import TidyReport, apply_findings, list_findings
from configsvc.model.data import Data
from configsvc.model.problems import Problem
from configsvc.model.text import counted
from configsvc.refactor.tidy.findings import Kind

_HEADINGS = {
    Kind.ENDED_ROLLOUT: "Rollouts that have ended",
    Kind.REDUNDANT_VALUE: "Values and overrides that change nothing",
    Kind.COMMON_DEFAULT: "Values that could be one default",
    Kind.IDENTICAL_GROUPS: "Identical groups",
    Kind.REPEATED_VARIABLES: "Jobs' variables that could be one group",
    Kind.COMMON_FALLBACK: "Values that could be one fallback",
    Kind.EMPTY_FILE: "Files left empty",
    Kind.COPIED_SECRET: "For you to decide: copies of one password",
    Kind.UNUSED: "For you to decide: what no job gets",
}
_EXAMPLES = 2
_MESSAGE_WIDTH = 100


@click.command()
@click.option("--apply", is_flag=True, help="Make the changes that need no decision from you.")
@click.option("--dry-run", is_flag=True, help="Check what --apply would do, but write nothing.")
@format_option("text", "json")
def tidy(apply: bool, dry_run: bool, output: str) -> None:
    """List what could be simpler in the files.

    --apply removes overrides that change nothing, makes repeated values one default or fallback, merges identical
    groups, moves variables that many jobs declare alike into a group, and deletes empty files and rollouts that have
    ended. It is refused unless every job, run alone, gets what it got before. A warning says what a parent run would
    pass differently. What no job gets is only listed.

    \b
    Examples:
      ctx tidy
      ctx tidy --apply --dry-run
    """
    with reporting_refusal(), keeping_base(stores()) if apply and not dry_run else nullcontext():
        opened = workspace(), stores()
        report = apply_findings(*opened, dry_run) if apply or dry_run else list_findings(*opened)
    if output == "json":
        print_json(_record(report, dry_run))
        return
    print_problems(report.saved.warnings if report.saved else ())
    print_lines([*_examples(report), *_summary(report, dry_run)])


def _examples(report: TidyReport) -> Iterator[str]:
    for kind, group in groupby(report.findings, lambda finding: finding.kind):
        findings = list(group)
        yield styled(f"{_HEADINGS[kind]} ({len(findings):,})", bold=True)
        shown = findings[:_EXAMPLES]
        lines = [f"{each.file}: {shorten(each.message, _MESSAGE_WIDTH, placeholder=' ...')}" for each in shown]
        if commands := shown[-1].commands:
            lines += [shown[-1].hint, f"  {commands[0]}"]
        yield from (f"  {printable(line)}" for line in lines)


def _summary(report: TidyReport, dry_run: bool) -> Iterator[str]:
    findings = report.findings
    if not findings:
        yield "There is nothing to tidy."
        return
    yield ""
    changes = counted(count := sum(finding.kind.is_automatic for finding in findings), "change")
    files = f"{counted(report.files_after, 'file')} instead of {report.files_before:,}"
    if report.files_after == report.files_before:
        files = counted(report.files_after, "file")
    if not count:
        yield "There is nothing for --apply to change."
    elif report.saved is None:
        yield f"`ctx tidy --apply` makes {changes}. The workspace would have {files}."
        if any(finding.kind in (Kind.IDENTICAL_GROUPS, Kind.REPEATED_VARIABLES) for finding in findings):
            yield "`ctx tidy --apply --dry-run` shows what a parent run would pass differently."
    elif dry_run:
        yield f"Would make {changes}. The workspace would have {files}. {conclusion(report.saved, dry_run)}"
    else:
        yield f"Made {changes}. The workspace has {files}. {conclusion(report.saved, dry_run)}"
    is_cut = any(len(list(group)) > _EXAMPLES for _, group in groupby(findings, lambda finding: finding.kind))
    if is_cut or any(len(finding.commands) > 1 for finding in findings):
        yield "--format json lists everything."


def _record(report: TidyReport, dry_run: bool) -> Data:
    saved = report.saved
    return {
        "findings": [
            finding._asdict()
            | {"kind": finding.kind.value, "commands": [*finding.commands], "automatic": finding.kind.is_automatic}
            for finding in report.findings
        ],
        "files_before": report.files_before,
        "files_after": report.files_after,
        "applied": saved is not None and not dry_run,
        "changed": [*saved.files] if saved else [],
        "warnings": [*map(Problem.record, saved.warnings)] if saved else [],
    }
