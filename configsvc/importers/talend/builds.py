"""A built job's `contexts/<Env>.properties`, which are what it really reads, and how they meet its item."""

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
from configsvc.importers.talend.items import JOB, Content, Entry, Item, default_of, is_xml, version
from configsvc.importers.talend.projects import Project
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.text import decode, is_garbled

# From an item's text to the text that Studio builds into a job.

# Each is replaced throughout before the next, which is why a quoted C:\\new gains a line feed.
_ESCAPES = {"\\n": "\n", "\\b": "\b", "\\f": "\f", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\"}


def as_built(written: str) -> Read:
    """What Studio puts in a built job's file for this text of an item."""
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
    return Read(text, "Inside quotes, Studio makes a control character of a backslash here." if is_path else "")


def is_encrypted(text: str, is_password: bool, is_built: bool) -> bool:
    """An item holds every password encrypted. A built file may have been given a clear one since."""
    if is_ciphertext(text):
        return True
    return is_password and bool(re.fullmatch(r"([0-9a-f]{16})+", text) if is_built else text)


_PLACE = re.compile(r"([^/]*)/([^/]+?)(?:_(\d+_\d+)|/config|)/contexts/([^/]+)\.properties\Z")
_JOB_JAR = re.compile(r"(?<!lib/)(?<![^/])\w+_\d+_\d+\.jar\Z")


class _File(NamedTuple):
    source: Source
    name: str
    place: str
    """Its name in the outermost source, or its jar's."""
    project: str
    label: str
    version: tuple[int, ...]
    environment: str


def has_builds(source: Source) -> bool:
    return any(_files(source))


def with_builds(source: Source, jobs: list[Item], described: list[Item], found: Found) -> list[Item]:
    """The jobs, with what their own build holds in place of their items' values, and those that are only built."""
    builds = defaultdict(list)
    for file in _files(source):
        builds[file.project, file.label].append(file)
    by_label = defaultdict(list)
    for job in jobs:
        by_label[job.label.lower()].append(job)
    known = {(item.project.label, item.label.lower()) for item in described if item.kind == JOB}
    facts, only_built, unused = _job_info(source), [], []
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
            only_built.append(_job(used, facts, found))
        unused += [file for file in files if file not in used]
    if unused:
        message = f"{len(unused):,} built context files, such as this, are passed over for the latest items and builds."
        hint = "To take what a deployed job reads, import its folder alone."
        found.left_out.append(Problem("other-build", message, hint, unused[0].source.shown(unused[0].name)))
    return jobs + only_built


def _files(source: Source) -> Iterator[_File]:
    """Loose files come first, as on a job's class path."""
    yield from _in(source)
    for name in source.names:
        if _JOB_JAR.search(name) and source.head(name, 2) == b"PK":
            yield from _in(source.archive(name), name)


def _in(source: Source, jar: str | None = None) -> Iterator[_File]:
    for name in source.names:
        if name.endswith(".properties"):
            # The folders above the source name its job, where a file or `contexts` is given by itself.
            place = _PLACE.search("/" + os.path.abspath(source.shown(name)).replace(os.sep, "/"))
            if place and not is_xml(source.head(name)):
                project, label, number, environment = place.groups("")
                yield _File(source, name, jar or name, project.lower(), label.lower(), version(number), environment)


def _is_build_of(file: _File, job: Item) -> bool:
    return job.build is not None and file.place.startswith(job.build) and file.version == job.version


def _job_info(source: Source) -> dict[str, dict[str, str]]:
    """What each build says about itself, by its folder."""
    names = (name for name in source.names if posixpath.basename(name) == "jobInfo.properties")
    return {posixpath.dirname(name): _pairs(source, name) for name in names}


def _job(files: list[_File], facts: dict[str, dict[str, str]], found: Found) -> Item:
    first, contexts = files[0], _contexts(files, found)
    above = (facts.get("/".join(folder.parts), {}) for folder in PurePosixPath(first.place).parents)
    info = next((info for info in above if info.get("job", "").lower() == first.label), {})
    label, file = info.get("job", first.label), first.source.shown(first.name)
    content = Content(contexts, default_of(contexts, info.get("contextName")))
    if any(contexts.values()):
        message = f'The job "{label}" is built without its items, so its types and any implicit load are unknown.'
        hint = "Import its project instead, or add `load:` to the job if it has one."
        found.to_do.append(Problem("items-missing", message, hint, file))
    return Item(JOB, first.place, file, label, first.version, Project(first.project), content=content)


def _contexts(files: list[_File], found: Found) -> dict[str, dict[str, Entry]]:
    first: dict[str, tuple[str, dict[str, str]]] = {}
    loose = {(f.environment, folder) for f in files if f.place == f.name for folder in PurePosixPath(f.name).parents}
    for file in files:
        if file.place != file.name and (file.environment, PurePosixPath(file.place).parent) in loose:
            continue  # The job reads the loose file beside this jar.
        shown, pairs = file.source.shown(file.name), _pairs(file.source, file.name)
        if any(is_garbled(text) for text in pairs.values()):
            message = "The file seems to be saved as UTF-8, but a job reads it as ISO-8859-1, which garbles accents."
            hint = "Its values come in as the job gets them. Correct them if that is not meant."
            found.suspicious.append(Problem("odd-value", message, hint, shown, environment=file.environment))
        used, expected = first.setdefault(file.environment, (shown, pairs))
        if pairs != expected:
            hint = "If this one is right, import its folder alone."
            found.suspicious.append(Problem("copies-differ", f"It differs from {used}, which is used.", hint, shown))
    return {
        environment: {name: Entry("", text, file=shown, is_built=True) for name, text in pairs.items()}
        for environment, (shown, pairs) in first.items()
    }


def _pairs(source: Source, name: str) -> dict[str, str]:
    import javaproperties

    content = source.read(name, MIB)
    # A job reads ISO-8859-1, whatever an editor saved. Only a byte-order mark is beyond doubt not meant so.
    is_marked = content.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    try:
        return javaproperties.loads(decode(content) if is_marked else content)
    except BadValue as failure:
        raise Refusal(failure.problem._replace(file=source.shown(name))) from None
    except javaproperties.InvalidUEscapeError:
        hint = "Double each backslash that is meant as one, as in a Windows path."
        problem = Problem("bad-line", "Expected four hexadecimal digits after \\u.", hint, source.shown(name))
        raise Refusal(problem) from None


def _overlay(job: Item, built: dict[str, dict[str, Entry]], found: Found) -> None:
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
        if changed := sorted(name for name in before | after if not _agree(before.get(name), after.get(name))):
            message = f'The built job "{job.label}" does not read what its item says for {", ".join(changed)}.'
            hint = "The built values come in. Studio's next build would undo them."
            found.suspicious.append(Problem("build-differs", message, hint, job.file, environment=environment))
        contexts[environment] = after


def _agree(written: Entry | None, built: Entry | None) -> bool:
    if written is None or built is None:
        return False
    return written.type in PASSWORDS or (
        parse_as_job(written.type, as_built(written.text).text or "").text
        == parse_as_job(written.type, built.text).text
    )
