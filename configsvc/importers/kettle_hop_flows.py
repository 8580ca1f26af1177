"""Find the variables that Kettle and Hop flows declare, reference and set.

A flow is a Kettle job or transformation, or a Hop workflow or pipeline. It passes its variables to the flows that it
runs, so it also needs the variables that they need.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from unicodedata import normalize

from configsvc.formats.kettle_hop_parameters import Parameter, declared_parameters
from configsvc.formats.kettle_hop_settings import is_engine_setting
from configsvc.formats.xml import Element
from configsvc.importers.source_files import Source, folded
from configsvc.model.encoding import decode_for_search
from configsvc.model.problems import Problem, Refusal
from configsvc.model.progress import Progress

KETTLE_ENDINGS = (".kjb", ".ktr")
HOP_ENDINGS = (".hwf", ".hpl")

_STEPS = ("entries/entry", "actions/action", "step", "transform")
_DOCUMENTATION_TAGS = ("notepads", "description", "extended_description")
_REFERENCE = re.compile(r"""\$\{(\w[\w.-]*)\}|%%(\w[\w.-]*)%%|getVariable\(\s*["'](\w[\w.-]*)["']""")
_COMPUTED_NAME = re.compile(r"""getVariable\(\s*+(?!["'][^"']*["']\s*[,)])""")
_OWN_FOLDER = re.compile(r"\$\{internal\.(entry\.current|\w+\.filename)\.(directory|folder)\}(?=/)")
_SET_BY_SCRIPT = re.compile(r"""setVariable\(\s*["'](\w[\w.-]*)["']""")
_IN_SHELL = re.compile(r"(?:\$\{?(?:env:)?|[%!](?=\w+[%!:]))([A-Za-z_]\w*)")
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
    """One Kettle or Hop file, and how it uses variables."""

    name: str
    path: str
    """The path of its file within the source."""
    file: str
    description: str
    parameters: dict[str, Parameter]
    mentions: dict[str, None]
    maybe_unused: set[str]
    """Variables that it might not need.

    Some are referenced only by unused connections, since Spoon copies every shared connection into each file. Others
    are OS variables that a shell script reads, which may belong to the script or the machine.
    """
    sets: set[str]
    """The variables that it sets at run time, for itself or for a flow that it runs."""
    calls: set[str]
    """The paths of the flows that it runs, or their names in a repository, in lower case."""
    reads_any: bool
    """Whether it runs a script file, which gets every variable, or computes a variable's name at run time."""
    needs: dict[str, None] = field(default_factory=dict)
    """The variables that it and its descendants reference, and that nothing sets at run time."""
    may_use: set[str] = field(default_factory=set)
    """Every variable that it and its descendants reference or declare."""
    runs_unknown: bool = False
    """Whether it or a descendant could use any variable. A flow that is missing from the source counts as such."""


def is_predefined(name: str) -> bool:
    """Return whether the variable is an engine setting, or one that the engine or Java defines."""
    return is_engine_setting(name) or _BUILT_IN.match(name) is not None


def referenced_names(text: str) -> list[str]:
    """Return the variable names in each `${NAME}`, `%%NAME%%` and `getVariable("NAME")`."""
    return [match[1] or match[2] or match[3] for match in _REFERENCE.finditer(text)]


def read_flows(source: Source, endings: tuple[str, ...], progress: Progress) -> list[Flow]:
    """Read the flows with these file extensions, and follow their calls to find what each one needs."""
    names = _job_names([name for name in source.names if name.lower().endswith(endings)])
    flows, by_stem = [], defaultdict(list)
    for file in progress(names, "Reading"):
        flows.append(flow := _read_flow(names[file], file, source.display_path(file), source.xml(file, _is_not_note)))
        by_stem[folded(PurePosixPath(file).stem)].append(flow)
    shared = {
        name
        for file in source.names
        if _SHARED.search(file)
        for name in referenced_names(decode_for_search(source.read(file)))
    }
    called = {
        flow: [
            [
                child
                for child in by_stem.get(_stem(call), ())
                if _may_refer_to(call, folded(flow.path), folded(child.path))
            ]
            for call in sorted(flow.calls)
        ]
        for flow in flows
    }
    callees = {flow: [child for children in called[flow] for child in children] for flow in flows}
    callers: dict[Flow, list[Flow]] = {flow: [] for flow in flows}
    for flow in flows:
        for child in callees[flow]:
            callers[child].append(flow)
    sets = _collect_transitively(callees, lambda flow: flow.sets)
    given = _collect_transitively(callers, lambda flow: [*flow.parameters, *sets[flow]])
    needs = _collect_transitively(callees, lambda flow: (name for name in flow.mentions if name not in given[flow]))
    may_use = _collect_transitively(callees, lambda flow: [*flow.mentions, *flow.maybe_unused, *flow.parameters])
    unknown = _collect_transitively(callees, lambda flow: ["?"] * (flow.reads_any or not all(called[flow])))
    for flow in flows:
        flow.needs, flow.may_use, flow.runs_unknown = needs[flow], shared.union(may_use[flow]), bool(unknown[flow])
    return flows


def _stem(call: str) -> str:
    name = posixpath.basename(call)
    return name[:-4] if name.endswith(KETTLE_ENDINGS + HOP_ENDINGS) else name


def _may_refer_to(call: str, caller: str, file: str) -> bool:
    """Return whether a call can refer to this file, which has the right name but maybe another extension or folder."""
    if not call.endswith(KETTLE_ENDINGS + HOP_ENDINGS):
        return True
    if (own := _OWN_FOLDER.match(call)) and not referenced_names(rest := call[own.end() + 1 :]):
        return posixpath.normpath(posixpath.join(posixpath.dirname(caller), rest)) == file
    known = posixpath.normpath(re.split(r"(?:\}|%%|\.\.)[^/]*/", call)[-1]).split("/")
    return all(one == other for one, other in zip(reversed(known), reversed(file.split("/")), strict=False))


def _is_not_note(path: list[str]) -> bool:
    return path[-1] != "notepads"


def _collect_transitively(
    edges: dict[Flow, list[Flow]], own: Callable[[Flow], Iterable[str]]
) -> dict[Flow, dict[str, None]]:
    """Collect each flow's own names, then those of every flow that it reaches. Only a cycle needs several passes."""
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
    """Name a job after each file. Where two names clash, add the folders, and then the extension."""
    paths = {file: PurePosixPath(file) for file in files}
    names = {file: _valid_job_name(path.stem) for file, path in paths.items()}
    for longer in ({file: str(path.with_suffix("")) for file, path in paths.items()}, {file: file for file in files}):
        counts = Counter(name.casefold() for name in names.values())
        names |= {file: _valid_job_name(longer[file]) for file, name in names.items() if counts[name.casefold()] > 1}
    taken: dict[str, str] = {}
    for file, name in names.items():
        if (other := taken.setdefault(name.casefold(), file)) != file:
            raise Refusal(
                Problem("name-clash", f'This file and {other} would both be the job "{name}".', "Rename one.", file)
            )
    return names


def _valid_job_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", normalize("NFC", text))[-100:].strip("-") or "_"


def _read_flow(name: str, path: str, file: str, root: Element) -> Flow:
    """Read what one flow's own file declares, references and sets."""
    parameters = declared_parameters(root, file)
    connections = root.each("connection")
    texts = _texts(part for part in root.each("*") if part.tag != "connection")
    named = {*texts}
    has_variable_connection = any(referenced_names(element.text or "") for element in root.iter("connection"))
    texts += _texts(
        connection for connection in connections if has_variable_connection or connection.findtext("name") in named
    )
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
        {_call_target(step) for step in steps if _RUNS_ANOTHER.fullmatch(step.findtext("type") or "")},
        any(step.findtext("filename") and step.findtext("insertScript") != "Y" for step in shells)
        or any(map(_COMPUTED_NAME.search, texts)),
    )


def _texts(parts: Iterable[Element]) -> list[str]:
    return [
        element.text
        for part in parts
        for element in part.iter()
        if element.text and element.tag not in _DOCUMENTATION_TAGS
    ]


def _set_by(step: Element) -> Iterator[str]:
    """Yield the variables that a step sets, or passes to the flow that it runs."""
    passed = ("parameters/parameter/name", ".//variablemapping/variable", ".//variable_mapping/variable")
    sets = step.findtext("type") in ("SetVariable", "SET_VARIABLES")
    for path in (".//variable_name",) if sets else passed:
        yield from (element.text for element in step.iterfind(path) if element.text)


def _call_target(step: Element) -> str:
    tags = ("filename", "transname", "jobname", "trans_name", "job_name")
    return folded(next(filter(None, map(step.findtext, tags)), "").replace("\\", "/"))
