"""Read a Talend project, a folder of items, an exported zip or a built job, as its jobs would really run.

Nothing is decrypted, and no Java is evaluated. A file that counts and cannot be read refuses the whole source.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from configsvc.importers.found import Found, ReadOptions
from configsvc.importers.sources import Source, open_source
from configsvc.importers.talend import builds, current, items
from configsvc.importers.talend.estate import Estate
from configsvc.importers.talend.items import CONNECTION, GROUP, JOB, Item
from configsvc.importers.talend.projects import Projects, leave_out_studio_output
from configsvc.model.problems import Problem, Refusal, refuse_errors


def read(source: Path, options: ReadOptions) -> Found:
    path = source.parent if source.name == "talend.project" and source.is_file() else source
    with open_source(path, beside=(f"{path.stem}.item", f"{path.stem}.properties")) as files:
        leave_out_studio_output(files)
        found = Found(left_out=files.left_out)
        described = _described(files, options)
        if not described and not builds.has_builds(files):
            message = "It holds no Talend context group, job or built job's contexts/<Env>.properties."
            hint = "Give a project's folder, an exported zip or a built job. For one file, try `ctx import properties`."
            raise Refusal(Problem("nothing-found", message, hint, str(source)))
        chosen = current.one_of_each(_with_contents(files, current.latest(described, found), options), found)
        jobs = builds.with_builds(files, [item for item in chosen if item.kind == JOB], described, found)
    found.suspicious += files.doubts
    groups = [item for item in chosen if item.kind == GROUP]
    for item in groups + jobs:
        current.keep_environments_apart(item, found)
    estate = Estate(found)
    for name, item in current.named(groups, found).items():
        estate.add_group(name, item)
    for item in chosen:
        if item.kind == CONNECTION:
            estate.add_connection(item)
    for name, item in current.named(jobs, found).items():
        estate.add_job(name, item)
    return found


def _described(files: Source, options: ReadOptions) -> list[Item]:
    projects, described, problems = Projects(files), [], list[Problem]()
    for stem, pair in options.progress(items.stems(files).items(), "Finding items"):
        with _gathering(problems):
            if item := items.describe(files, projects, stem, *pair):
                described.append(item)
    refuse_errors(problems)
    return described


def _with_contents(files: Source, copies: list[list[Item]], options: ReadOptions) -> list[list[Item]]:
    problems: list[Problem] = []
    for item in options.progress([item for alike in copies for item in alike], "Reading items"):
        with _gathering(problems):
            item.content = items.content_of(files, item)
    refuse_errors(problems)
    return copies


@contextmanager
def _gathering(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if any(problem.code == "too-large" for problem in refusal.problems):
            raise
        problems += refusal.problems
