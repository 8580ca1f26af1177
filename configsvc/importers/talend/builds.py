"""Read the `contexts/<Env>.properties` files of built Talend jobs.

These are what a job really reads, so their values take precedence over those in the job's item.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from configsvc.formats.talend.values import PASSWORDS, Read, is_ciphertext, parse_as_job
from configsvc.importers.source_files import MIB, Source
from configsvc.importers.source_model import Found
from configsvc.importers.talend.items import JOB, Content, Entry, Item, default_environment_of, is_xml, version
from configsvc.importers.talend.projects import Project
from configsvc.model.encoding import decode, unicode_encoding
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.text import is_garbled

# Studio applies each replacement to the whole text before the next, so a quoted C:\\new gains a line feed.
_ESCAPES = {"\\n": "\n", "\\b": "\b", "\\f": "\f", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\"}
_CONTEXT_PATH = re.compile(r"([^/]*)/([^/]+?)(?:_(\d+_\d+)|/config|)/contexts/([^/]+)\.properties\Z")
_JOB_JAR = re.compile(r"(?<!lib/)(?<![^/])\w+_\d+_\d+\.jar\Z")


class _ContextFile(NamedTuple):
    """One context file of a built job."""

    source: Source
    name: str
    place: str
    """The name of the file, or of its jar, in the outermost source."""
    project: str
    label: str
    version: tuple[int, ...]
    environment: str


def as_built(written: str) -> Read:
    """Convert a value in an item to the text that Studio writes into a built job's file."""
    if len(written) < 2:
        return Read(written)
    if not (written[0] == written[-1] and written[0] in "\"'"):
        text = written.removeprefix('"').removesuffix('"')
        return Read(text, "Studio drops the quote at one end of this value." if text != written else "")
    text = written[1:-1]
    is_path = re.search(r"(?<!\\)(\\\\)+[nbfrt]|\A[A-Za-z]:\\[nbfrt]", text)
    for escape, character in _ESCAPES.items():
        text = text.replace(escape, character)
    if "\\u" in text:
        units = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
        text = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Read(text, "Inside quotes, Studio turns a backslash here into a control character." if is_path else "")


def is_encrypted(text: str, is_password: bool, is_built: bool) -> bool:
    """Return whether a value is encrypted. In an item every password is, but a built file may have been edited."""
    if is_ciphertext(text):
        return True
    return is_password and bool(re.fullmatch(r"([0-9a-f]{16})+", text) if is_built else text)


def has_builds(source: Source) -> bool:
    return any(_context_files(source))


def with_builds(source: Source, jobs: list[Item], described: list[Item], found: Found) -> list[Item]:
    """Replace each job's values with those of its build, and add the jobs that have a build but no item."""
    builds = defaultdict(list)
    for file in _context_files(source):
        builds[file.project, file.label].append(file)
    by_label = defaultdict(list)
    for job in jobs:
        by_label[job.label.lower()].append(job)
    known = {(item.project.label, item.label.lower()) for item in described if item.kind == JOB}
    job_info, only_built, unused = _job_info(source), [], []
    for (project, label), files in builds.items():
        if (project, label) in known or ("", label) in known:
            used = []
            for job in by_label[label]:
                if job.project.label in (project, ""):
                    own = [file for file in files if _is_build_of(file, job)]
                    _overlay(job, _contexts(own, found), found)
                    used += own
        else:
            newest = max(file.version for file in files)
            used = [file for file in files if file.version == newest]
            only_built.append(_item_from_build(used, job_info, found))
        unused += [file for file in files if file not in used]
    if unused:
        message = f"{len(unused):,} built context files like this are skipped in favour of the latest items and builds."
        hint = "To use a deployed job's values, import only its folder."
        found.left_out.append(Problem("other-build", message, hint, unused[0].source.display_path(unused[0].name)))
    return jobs + only_built


def _context_files(source: Source) -> Iterator[_ContextFile]:
    """Yield the context files. Those outside a jar come first, as on a job's class path."""
    yield from _context_files_in(source)
    for name in source.names:
        if _JOB_JAR.search(name) and source.head(name, 2) == b"PK":
            yield from _context_files_in(source.archive(name), name)


def _context_files_in(source: Source, jar: str | None = None) -> Iterator[_ContextFile]:
    for name in source.names:
        if name.endswith(".properties"):
            # If only a file or `contexts` is given, the job's name comes from the folders above the source.
            place = _CONTEXT_PATH.search("/" + os.path.abspath(source.display_path(name)).replace(os.sep, "/"))
            if place and not is_xml(source.head(name)):
                project, label, number, environment = place.groups("")
                yield _ContextFile(
                    source, name, jar or name, project.lower(), label.lower(), version(number), environment
                )


def _is_build_of(file: _ContextFile, job: Item) -> bool:
    return job.build is not None and file.place.startswith(job.build) and file.version == job.version


def _job_info(source: Source) -> dict[str, dict[str, str]]:
    """Read each build's jobInfo.properties, keyed by its folder."""
    names = (name for name in source.names if posixpath.basename(name) == "jobInfo.properties")
    return {posixpath.dirname(name): _read_properties(source, name) for name in names}


def _item_from_build(files: list[_ContextFile], job_info: dict[str, dict[str, str]], found: Found) -> Item:
    """Make an item for a job that has only a build."""
    first, contexts = files[0], _contexts(files, found)
    above = (job_info.get("/".join(folder.parts), {}) for folder in PurePosixPath(first.place).parents)
    info = next((info for info in above if info.get("job", "").lower() == first.label), {})
    label, file = info.get("job", first.label), first.source.display_path(first.name)
    content = Content(contexts, default_environment_of(contexts, info.get("contextName")))
    if any(contexts.values()):
        message = f'The job "{label}" is built without its items, so its types and any implicit load are unknown.'
        hint = "Import its project instead, or add `load:` to the job if it has one."
        found.to_do.append(Problem("items-missing", message, hint, file))
    return Item(JOB, first.place, file, label, first.version, Project(first.project), content=content)


def _contexts(files: list[_ContextFile], found: Found) -> dict[str, dict[str, Entry]]:
    """Read the entries of each environment, and report the copies that differ."""
    first: dict[str, tuple[str, dict[str, str]]] = {}
    loose = {(f.environment, folder) for f in files if f.place == f.name for folder in PurePosixPath(f.name).parents}
    for file in files:
        if file.place != file.name and (file.environment, PurePosixPath(file.place).parent) in loose:
            continue  # The job reads the loose file beside this jar.
        display_path, pairs = file.source.display_path(file.name), _read_properties(file.source, file.name)
        if any(is_garbled(text) for text in pairs.values()):
            message = "The file seems to be saved as UTF-8, but a job reads it as ISO-8859-1, which garbles accents."
            hint = "The values are imported as the job reads them. Correct them if that is not intended."
            found.suspicious.append(Problem("odd-value", message, hint, display_path, environment=file.environment))
        used, expected = first.setdefault(file.environment, (display_path, pairs))
        if pairs != expected:
            hint = "If this one is right, import its folder alone."
            found.suspicious.append(
                Problem("copies-differ", f"This file differs from {used}, which is used.", hint, display_path)
            )
    return {
        environment: {name: Entry("", text, file=display_path, is_built=True) for name, text in pairs.items()}
        for environment, (display_path, pairs) in first.items()
    }


def _read_properties(source: Source, name: str) -> dict[str, str]:
    import javaproperties

    content = source.read(name, MIB)
    # A job reads ISO-8859-1, whatever an editor saved. Only a byte-order mark is beyond doubt not meant so.
    is_marked = bool(unicode_encoding(content).mark)
    try:
        return javaproperties.loads(decode(content) if is_marked else content)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=source.display_path(name))) from None
    except javaproperties.InvalidUEscapeError:
        hint = "Double each backslash that is literal, as in a Windows path."
        problem = Problem("bad-line", "Expected four hexadecimal digits after \\u.", hint, source.display_path(name))
        raise Refusal(problem) from None


def _overlay(job: Item, built: dict[str, dict[str, Entry]], found: Found) -> None:
    """Replace the item's values with the built ones, and report where they differ."""
    contexts = job.content.contexts
    declared = dict(contexts.get(job.content.default or "", {}))
    for environment, entries in built.items():
        before = contexts.get(environment, {})
        after = {
            name: before.get(name, declared.get(name, entry))._replace(
                text=entry.text, file=entry.file, line=None, is_built=True
            )
            for name, entry in entries.items()
        }
        if changed := sorted(name for name in before | after if not _is_same_value(before.get(name), after.get(name))):
            message = f'The built job "{job.label}" does not read what its item says for {", ".join(changed)}.'
            hint = "The built values are imported. Studio's next build would undo them."
            found.suspicious.append(Problem("build-differs", message, hint, job.file, environment=environment))
        contexts[environment] = after


def _is_same_value(written: Entry | None, built: Entry | None) -> bool:
    if written is None or built is None:
        return False
    return written.type in PASSWORDS or (
        parse_as_job(written.type, as_built(written.text).text or "").text
        == parse_as_job(written.type, built.text).text
    )
