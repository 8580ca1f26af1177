"""What Kettle's jobs and transformations, and Hop's workflows and pipelines, declare, mention and set.

A flow hands its variables down to those that it runs, so it needs what they need.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from unicodedata import normalize

from configsvc.formats.kettle_hop_parameters import Parameter, declared_parameters
from configsvc.formats.xml import Element
from configsvc.importers.source_files import Source, folded
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress
from configsvc.model.text import searchable

KETTLE_ENDINGS = (".kjb", ".ktr")
HOP_ENDINGS = (".hwf", ".hpl")

_STEPS = ("entries/entry", "actions/action", "step", "transform")
_PROSE = ("notepads", "description", "extended_description")
_MENTION = re.compile(r"""\$\{(\w[\w.-]*)\}|%%(\w[\w.-]*)%%|getVariable\(\s*["'](\w[\w.-]*)["']""")
_COMPUTED_NAME = re.compile(r"""getVariable\(\s*+(?!["'][^"']*["']\s*[,)])""")
_OWN_FOLDER = re.compile(r"\$\{internal\.(entry\.current|\w+\.filename)\.(directory|folder)\}(?=/)")
_SET_BY_SCRIPT = re.compile(r"""setVariable\(\s*["'](\w[\w.-]*)["']""")
_IN_SHELL = re.compile(r"(?:\$\{?(?:env:)?|[%!](?=\w+[%!:]))([A-Za-z_]\w*)")
_SETTING = re.compile(r"(KETTLE|HOP|PENTAHO)_|(s3\.)?vfs\.")
_BUILT_IN = re.compile(
    r"(Internal|java|jdk|sun|os)\.|user\.(dir|home|name|language|country|timezone)$|(file|path|line)\.separator$"
    r"|file\.encoding$|(PARENT_)?PROJECT_HOME$|PARENT_PROJECT_NAME$|DI_HOME$"
)
_RUNS_ANOTHER = re.compile(
    "JOB|TRANS|WORKFLOW|PIPELINE|Repeat|(Simple)?Mapping|MetaInject|SingleThreader|(Job|Trans|Workflow|Pipeline)Executor"
)
_SHARED = re.compile(r"(^|/)(shared\.xml|repositories\.xml|metadata/.+\.json)$")


@dataclass(eq=False)
class Flow:
    name: str
    path: str
    """The path of its file within the source."""
    file: str
    description: str
    parameters: dict[str, Parameter]
    mentions: dict[str, None]
    idle: set[str]
    """Mentioned in connections that nothing in the file uses. Spoon copies every shared one into each file.

    Also what a shell script reads as an OS variable, which may as well be the script's or the machine's own.
    """
    sets: set[str]
    """While it runs, for itself or for a flow that it runs."""
    calls: set[str]
    """The paths of the flows that it runs, or their names in a repository, in lower case."""
    reads_any: bool
    """It runs a script file, which gets every variable, or puts a variable's name together while it runs."""
    needs: dict[str, None] = field(default_factory=dict)
    """What it and the flows below it mention, and nothing gives them while they run."""
    may_use: set[str] = field(default_factory=set)
    """All that it and the flows below it mention or declare."""
    runs_unknown: bool = False
    """It or a flow below it could use any variable, as could a flow that is not in the source."""


def is_engine_setting(name: str) -> bool:
    """Whether the engine itself reads it."""
    return _SETTING.match(name) is not None


def is_engines_own(name: str) -> bool:
    return is_engine_setting(name) or _BUILT_IN.match(name) is not None


def referenced_names(text: str) -> list[str]:
    return [match[1] or match[2] or match[3] for match in _MENTION.finditer(text)]


def read_flows(source: Source, endings: tuple[str, ...], progress: Progress) -> list[Flow]:
    names = _job_names([name for name in source.names if name.lower().endswith(endings)])
    flows, by_stem = [], defaultdict(list)
    for file in progress(names, "Reading"):
        flows.append(flow := _flow(names[file], file, source.shown(file), source.xml(file, _is_not_prose)))
        by_stem[folded(PurePosixPath(file).stem)].append(flow)
    shared = {
        name
        for file in source.names
        if _SHARED.search(file)
        for name in referenced_names(searchable(source.read(file)))
    }
    called = {
        flow: [
            [child for child in by_stem.get(_stem(call), ()) if _may_mean(call, folded(flow.path), folded(child.path))]
            for call in sorted(flow.calls)
        ]
        for flow in flows
    }
    below = {flow: [child for children in called[flow] for child in children] for flow in flows}
    above: dict[Flow, list[Flow]] = {flow: [] for flow in flows}
    for flow in flows:
        for child in below[flow]:
            above[child].append(flow)
    sets = _gathered(below, lambda flow: flow.sets)
    given = _gathered(above, lambda flow: [*flow.parameters, *sets[flow]])
    needs = _gathered(below, lambda flow: (name for name in flow.mentions if name not in given[flow]))
    may_use = _gathered(below, lambda flow: [*flow.mentions, *flow.idle, *flow.parameters])
    unknown = _gathered(below, lambda flow: ["?"] * (flow.reads_any or not all(called[flow])))
    for flow in flows:
        flow.needs, flow.may_use, flow.runs_unknown = needs[flow], shared.union(may_use[flow]), bool(unknown[flow])
    return flows


def _stem(call: str) -> str:
    name = posixpath.basename(call)
    return name[:-4] if name.endswith(KETTLE_ENDINGS + HOP_ENDINGS) else name


def _may_mean(call: str, caller: str, file: str) -> bool:
    """Whether a step can mean this file, which has the right name but may have another ending or folder."""
    if not call.endswith(KETTLE_ENDINGS + HOP_ENDINGS):
        return True
    if (own := _OWN_FOLDER.match(call)) and not referenced_names(rest := call[own.end() + 1 :]):
        return posixpath.normpath(posixpath.join(posixpath.dirname(caller), rest)) == file
    known = posixpath.normpath(re.split(r"(?:\}|%%|\.\.)[^/]*/", call)[-1]).split("/")
    return all(one == other for one, other in zip(reversed(known), reversed(file.split("/")), strict=False))


def _is_not_prose(path: list[str]) -> bool:
    return path[-1] != "notepads"


def _gathered(edges: dict[Flow, list[Flow]], own: Callable[[Flow], Iterable[str]]) -> dict[Flow, dict[str, None]]:
    """For each flow its own names, then those of all that it leads to. Only a cycle takes more than one round."""
    order = _deepest_first(edges)
    names = {flow: dict.fromkeys(own(flow)) for flow in order}
    size = -1
    while size != (size := sum(map(len, names.values()))):
        for flow in order:
            for other in edges[flow]:
                names[flow] |= names[other]
    return names


def _deepest_first(edges: dict[Flow, list[Flow]]) -> list[Flow]:
    order, seen = [], set[Flow]()
    waiting = [(flow, False) for flow in edges]
    while waiting:
        flow, is_done = waiting.pop()
        if is_done:
            order.append(flow)
        elif flow not in seen:
            seen.add(flow)
            waiting += [(flow, True), *((other, False) for other in edges[flow])]
    return order


def _job_names(files: list[str]) -> dict[str, str]:
    """A file's name; where two share it, with the folders, and then with the ending."""
    paths = {file: PurePosixPath(file) for file in files}
    names = {file: _plain(path.stem) for file, path in paths.items()}
    for longer in ({file: str(path.with_suffix("")) for file, path in paths.items()}, {file: file for file in files}):
        counts = Counter(name.casefold() for name in names.values())
        names |= {file: _plain(longer[file]) for file, name in names.items() if counts[name.casefold()] > 1}
    taken: dict[str, str] = {}
    for file, name in names.items():
        if (other := taken.setdefault(name.casefold(), file)) != file:
            raise Refusal(Problem("name-clash", f'It and {other} would both be the job "{name}".', "Rename one.", file))
    return names


def _plain(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", normalize("NFC", text))[-100:].strip("-") or "_"


def _flow(name: str, path: str, file: str, root: Element) -> Flow:
    parameters = declared_parameters(root, file)
    connections = root.each("connection")
    texts = _texts(part for part in root.each("*") if part.tag != "connection")
    named = {*texts}
    is_open = any(referenced_names(element.text or "") for element in root.iter("connection"))
    texts += _texts(connection for connection in connections if is_open or connection.findtext("name") in named)
    steps = [step for place in _STEPS for step in root.each(place)]
    shells = [step for step in steps if step.findtext("type") == "SHELL"]
    in_shells = {name for text in _texts(shells) for name in _IN_SHELL.findall(text)}
    return Flow(
        name,
        path,
        file,
        root.findtext("description") or root.findtext("info/description") or "",
        parameters,
        dict.fromkeys(mention for text in texts for mention in referenced_names(text)),
        {mention for text in _texts(connections) for mention in referenced_names(text)} | in_shells,
        {*(found for text in texts for found in _SET_BY_SCRIPT.findall(text)), *(n for s in steps for n in _set_by(s))},
        {_called(step) for step in steps if _RUNS_ANOTHER.fullmatch(step.findtext("type") or "")},
        any(step.findtext("filename") and step.findtext("insertScript") != "Y" for step in shells)
        or any(map(_COMPUTED_NAME.search, texts)),
    )


def _texts(parts: Iterable[Element]) -> list[str]:
    return [element.text for part in parts for element in part.iter() if element.text and element.tag not in _PROSE]


def _set_by(step: Element) -> Iterator[str]:
    passed = ("parameters/parameter/name", ".//variablemapping/variable", ".//variable_mapping/variable")
    sets = step.findtext("type") in ("SetVariable", "SET_VARIABLES")
    for path in (".//variable_name",) if sets else passed:
        yield from (element.text for element in step.iterfind(path) if element.text)


def _called(step: Element) -> str:
    tags = ("filename", "transname", "jobname", "trans_name", "job_name")
    return folded(next(filter(None, map(step.findtext, tags)), "").replace("\\", "/"))
