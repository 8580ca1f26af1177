"""`ctx verify`. Its text fits a screen, and its JSON is complete."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import click

from configsvc.cli.import_ import SELECTION_OPTIONS
from configsvc.cli.shared.invocation import stores_with_progress
from configsvc.cli.shared.options import combine, directory_option, format_option, name_option
from configsvc.cli.shared.output import display_value, print_json, print_lines, print_problems, printable, say
from configsvc.commands import verify as verifying
from configsvc.importers.report import WriteOptions
from configsvc.importers.source_model import ReadOptions
from configsvc.importers.verify.findings import Difference, Kind, Verification, Where
from configsvc.model.data import Data
from configsvc.model.definitions import MASK
from configsvc.model.problems import Status
from configsvc.model.text import counted

_MAX_FINDINGS = 9
_MAX_NAMES = 4
_MAX_VALUE = 40
_NOT_COMPARED = {"secrets": "secret", "references": "other reference", "invalid_names": "invalid name"}
_HINTS = {
    (Kind.ONLY_IN_SOURCE, "environment"): "If it has another name here, give --map OLD=NEW or --env.",
    (Kind.ONLY_IN_WORKSPACE, "environment"): "If the source is only a part, give --only-env.",
    (Kind.ONLY_IN_WORKSPACE, "job"): "If the source is only a part, give --only-job.",
}


@click.command()
@click.argument("path", type=Path)
@directory_option
@name_option("--env", "environment", "The environment to use if the source does not name one.")
@name_option("--group", "group", "The group to use if the source does not name one.")
@combine(*SELECTION_OPTIONS)
@click.option("--engine", type=click.Choice(verifying.ENGINES), help="Whose files to read, if PATH has several kinds.")
@format_option("text", "json")
def verify(
    path: Path, environment: str | None, group: str | None, engine: str | None, output: str, **selection: Any
) -> None:
    """Compare every job in every environment with a Talend project or builds, or with Kettle's or Hop's files.

    The exit status is 1 if they differ. Sealed secrets are compared if CTX_AGE_KEY_FILE or CTX_AGE_KEY has their key.
    No other secret is read, and none is shown.

    \b
    Example:
      ctx verify talend-project
    """
    with stores_with_progress() as stores:
        reading = ReadOptions(environment, group, progress=stores.progress, environ=os.environ)
        found = verifying.verify(stores.files(), path, reading, WriteOptions(**selection), engine)
    print_problems(found.warnings)
    if output == "json":
        print_json(_record(found))
    else:
        print_lines(map(printable, _findings(found)))
        say(*_summary(found))
    if found.differences:
        raise SystemExit(Status.INVALID)


def _record(found: Verification) -> Data:
    return {
        "same": not found.differences if found.differences or found.compared else None,
        "engine": found.engine,
        "environments": [*sorted(found.environments)],
        "jobs": [*sorted(found.jobs)],
        "groups": [*sorted(found.groups)],
        "compared": found.compared,
        "not_compared": {reason: found.not_compared[reason] for reason in ("sealed", *_NOT_COMPARED)},
        "differences": [
            difference._asdict() | {"contexts": [where._asdict() for where in places]}
            for difference, places in found.differences.items()
        ],
        "others": {kind: [*names] for kind, names in found.others.items()},
        "warnings": [problem.record() for problem in found.warnings],
    }


def _findings(found: Verification) -> Iterator[str]:
    """Describe the differences. Those that differ only in their names are one finding."""
    alike: dict[tuple[Difference, str], tuple[list[str], list[Where]]] = {}
    for difference, places in found.differences.items():
        cause = difference if difference.kind is Kind.CHANGED else difference._replace(name="")
        if cause.subject == "job":
            places = [Where(where.environment) for where in places]
        alike.setdefault((cause, _contexts(places)), ([], places))[0].append(difference.name)
    for (cause, contexts), (names, places) in list(alike.items())[:_MAX_FINDINGS]:
        yield _sentence(cause, names)
        if details := "; ".join(filter(None, (contexts, _files(places)))):
            yield f"  In {details}"
        elif hint := _HINTS.get((cause.kind, cause.subject)):
            yield f"  {hint}"
    if len(alike) > _MAX_FINDINGS:
        shown = sum(len(names) for names, _ in list(alike.values())[:_MAX_FINDINGS])
        yield f"... and {len(found.differences) - shown:,} more, which --format json lists."


def _sentence(cause: Difference, names: list[str]) -> str:
    listed = _some(names)
    if cause.kind is Kind.INVALID:
        return f"{listed or 'The context'} is not valid in the workspace: {cause.workspace}"
    if cause.kind is Kind.NOT_SECRET:
        return f"A secret in the source, but not in the workspace: {listed}"
    if cause.kind is Kind.NOT_PLAIN:
        return f"Plain text in the source, but a reference in the workspace: {listed}"
    if cause.kind is Kind.SHARED_REFERENCE:
        return f"The one reference {cause.workspace} stands for different values of the source: {listed}"
    if cause.kind is not Kind.CHANGED:
        side = "source" if cause.kind is Kind.ONLY_IN_SOURCE else "workspace"
        if cause.subject == "load":
            return f"Only the {side} has an implicit load"
        return f"Only the {side} has the {cause.subject}{'s' * (len(names) > 1)} {listed}"
    subject = "The implicit load" if cause.subject == "load" else listed
    if cause.source == cause.workspace == MASK:
        return f"{subject} differs. Its values are not shown, since they may hold a secret."
    source, workspace = _excerpts(display_value(cause.source), display_value(cause.workspace))
    return f"{subject} is {source} in the source, and {workspace} in the workspace"


def _excerpts(*texts: str) -> list[str]:
    """Shorten long texts to the part where they start to differ."""
    same = next((at for at, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1), None)
    start = max(0, (min(map(len, texts)) if same is None else same) - _MAX_VALUE // 2)
    start = start if max(map(len, texts)) > _MAX_VALUE else 0
    end = start + _MAX_VALUE
    return ["..." * bool(start) + text[start:end] + "..." * (len(text) > end) for text in texts]


def _contexts(places: list[Where]) -> str:
    parts = [_some(sorted({where.environment for where in places}))]
    for kind in ("job", "group"):
        if names := sorted({name for where in places if (name := getattr(where, kind))}):
            parts.append(
                f"{kind} {names[0]}" if len(names) == 1 else f"{counted(len(names), kind)} ({_some(names, 2)})"
            )
    return "; ".join(filter(None, parts))


def _files(places: list[Where]) -> str:
    """Name the workspace's line if one is behind all of these contexts."""
    lines = {f"{where.file}:{where.line}" if where.line else where.file or "" for where in places}
    return lines.pop() if len(lines) == 1 else ""


def _some(names: Collection[str], limit: int = _MAX_NAMES) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(list(names)[:limit]) + more


def _summary(found: Verification) -> Iterator[str]:
    for kind, names in found.others.items():
        if names:
            yield f"These {kind} are not from this source, and were left out: {_some(names)}."
    if skipped := [
        counted(found.not_compared[key], noun) for key, noun in _NOT_COMPARED.items() if found.not_compared[key]
    ]:
        yield f"Could not compare {' and '.join(skipped)}. References are not read."
    if found.no_key and (sealed := found.not_compared["sealed"]):
        yield f"Could not compare {counted(sealed, 'sealed secret')}. {found.no_key.message}"
    owners = [counted(len(names), kind) for kind, names in (("job", found.jobs), ("group", found.groups)) if names]
    scope = f" of {' and '.join(owners)} in {counted(len(found.environments), 'environment')}" if owners else ""
    source = f"the {found.engine.title()} source"
    if found.differences:
        verdict = f"{counted(len(found.differences), 'difference')} from {source}."
    elif found.compared:
        verdict = f"The same as {source}."
    else:
        verdict = f"The names match {source}, but no value could be compared."
    yield f"{verdict} Compared {counted(found.compared, 'value')}{scope}."
