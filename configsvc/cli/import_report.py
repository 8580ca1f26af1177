"""Print the report of an import: in short for people, and whole as JSON."""

from collections.abc import Iterator

from configsvc.cli.output import print_json, print_table, say, subject
from configsvc.importers.report import Report, Secret
from configsvc.model.data import Data
from configsvc.model.problems import Problem
from configsvc.model.text import counted
from configsvc.sdk.edits import Saved

_SHOWN_OF_A_KIND = 5
_SHOWN_FILES = 10
_SHOWN_SECRETS = 50
_DONE = ("stored", "in Vault")


def print_as_json(report: Report, saved: Saved, dry_run: bool, is_flat: bool) -> None:
    record: dict[str, Data] = {
        "environments": [*report.environments],
        "groups": {name: [*variables] for name, variables in report.groups.items()},
        "jobs": {name: [*variables] for name, variables in report.jobs.items()},
        "overrides": report.overrides,
        "references": [_record(secret) for secret in report.secrets],
        "files": [*saved.files],
        "dry_run": dry_run,
    }
    for name in ("notes", "kept", "replaced", "left_out", "to_do", "suspicious"):
        record[name] = [problem.record() for problem in getattr(report, name)]
    record["warnings"] = [problem.record() for problem in saved.warnings]
    if is_flat:
        [(group, variables)] = report.groups.items()
        record |= {"environment": report.environments[0], "group": group, "variables": [*variables]}
        record["secrets"] = {secret.variable: str(secret.reference) for secret in report.secrets}
    print_json(record)


def _record(secret: Secret) -> Data:
    return {
        "variable": secret.variable,
        "environment": secret.environment,
        "context": secret.context,
        "reference": str(secret.reference),
        "part": secret.is_part,
        "state": secret.state,
    }


def print_for_people(report: Report, saved: Saved, dry_run: bool) -> None:
    variables = sum(map(len, [*report.groups.values(), *report.jobs.values()]))
    counts = [(variables, "variable"), (len(report.groups), "group"), (len(report.jobs), "job")]
    came = ", ".join(counted(*count) for count in [*counts, (report.overrides, "override")] if count[0])
    where = f" for {', '.join(report.environments)}" if report.environments else ""
    verb, files = "Would change" if dry_run else "Changed", saved.files
    say(
        f"Read {came}{where}." if came else "Found nothing to import.",
        *[f"{verb} {file}" for file in (files if len(files) <= _SHOWN_FILES else [counted(len(files), "file")])]
        or ["Nothing changed."],
        *_section("Notes", report.notes),
        *_section("Left out", report.left_out),
        *_section("Kept as the files have it", report.kept),
        *_section("Would be replaced" if dry_run else "Replaced", report.replaced, len(report.replaced)),
        *_section("Looks wrong", report.suspicious),
        *_section("Needs a person", report.to_do + saved.warnings),
    )
    open_ones = [secret for secret in report.secrets if secret.state not in _DONE]
    if done := len(report.secrets) - len(open_ones):
        say(f"Vault holds {counted(done, 'secret')} of this source.")
    if open_ones:
        say("These look secret, so their values are not in the files. Put each where its reference points:")
        print_table(("Secret", "Reference", "State"), map(_row, open_ones[:_SHOWN_SECRETS]))
        if len(open_ones) > _SHOWN_SECRETS:
            say(_more(len(open_ones) - _SHOWN_SECRETS))


def _row(secret: Secret) -> tuple[str, str, str]:
    name = subject(Problem("", "", environment=secret.environment, variable=secret.variable, context=secret.context))
    return name, str(secret.reference), secret.state + (" (only the password inside it)" if secret.is_part else "")


def _section(title: str, problems: list[Problem], most: int = _SHOWN_OF_A_KIND) -> Iterator[str]:
    by_code: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_code.setdefault(problem.code, []).append(problem)
    if problems:
        yield f"{title} ({sum(map(len, by_code.values()))}):"
    for alike in by_code.values():
        for problem in alike[:most]:
            place = ":".join(str(part) for part in (problem.file, problem.line) if part)
            yield "  " + ": ".join(filter(None, (place, subject(problem), problem.message)))
        if len(alike) > most:
            yield f"  {_more(len(alike) - most)}"
        if alike[0].hint:
            yield f"    {alike[0].hint}"


def _more(count: int) -> str:
    return f"... and {count} more, which --format json lists."
