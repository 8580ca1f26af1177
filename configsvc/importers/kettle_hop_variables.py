"""Convert Kettle or Hop variables to one group, and each flow to a job.

A reference becomes a template only if the template gives the same result as the engine. Any other reference is left for
the engine to expand, and its variable is declared `raw`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter

from configsvc.formats.kettle_hop_settings import REFERENCE, Setting, is_engine_setting
from configsvc.formats.kettle_hop_substitution import is_ciphertext
from configsvc.formats.loading import is_name
from configsvc.importers.kettle_hop_flows import Flow, is_predefined, referenced_names
from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundValue, FoundVariable
from configsvc.model.definitions import Reading
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import counted

DEFAULT_ENVIRONMENT = "Default"

_ENGINE_SYNTAX = re.compile(r"\$\{[^{}]*\}|\$\[[^\[\]]*\]|%%[^%]+%%")
_RESOLVER = re.compile(r"#\{[^{}]*\}")


Environments = dict[str, dict[str, Setting]]


def add_group_and_jobs(
    found: Found,
    engine: str,
    group_name: str,
    environments: Environments,
    flows: list[Flow],
    only: Mapping[Flow, list[str]] = {},
    standalone: Mapping[Flow, dict[str, Setting]] = {},
) -> None:
    """Add the group and the jobs to `found`.

    `only` restricts flows to some environments. `standalone` has the variables of the flows that run without one.
    """
    group = FoundGroup(group_name)
    changing = {name for flow in flows for name in (*flow.parameters, *flow.sets)}
    for environment, settings in environments.items():
        _add_values(found, group, environment, _usable_settings(found, settings), changing, engine)
    raw_references = _propagate_raw(group)
    if group.variables:
        found.groups[group.name] = group
    settings_of_engine = set(filter(is_engine_setting, group.variables))
    names_in = cache(lambda *chosen: {name for environment in chosen for name in environments[environment]})
    for flow in flows:
        job = found.jobs[flow.name] = FoundJob(flow.name, description=flow.description)
        job.environments = only.get(flow)
        job_environments = {name: environments[name] for name in job.environments or environments}
        if flow in standalone:
            job_environments = {"": standalone[flow]}
        _add_parameters(found, job, flow, group, job_environments, engine)
        defined = set(standalone[flow]) if flow in standalone else names_in(*job_environments)
        if flow in standalone:
            wanted = _add_project_variables(job, flow, standalone[flow], environments)
        else:
            wanted = (
                defined
                if flow.runs_unknown
                else defined & _reachable(flow.may_use | settings_of_engine, raw_references)
            )
        if used := sorted(name for name in wanted if name in group.variables and name not in job.variables):
            job.uses[group.name] = used
        if undefined := [name for name in flow.needs if name not in defined and not is_predefined(name)]:
            message = f"The job {flow.name} refers to {', '.join(undefined)}, which this source does not define."
            hint = "`ctx scan --add` gives the job the variables that the workspace has, and declares the rest."
            found.to_do.append(Problem("undefined-variable", message, hint, flow.file))


def refuse_if_empty(found: Found, source: str, expected: str) -> None:
    if not found.groups and not found.jobs:
        raise Refusal(
            Problem("nothing-read", "The source contains no variables and no jobs.", f"Give {expected}.", source)
        )


def _usable_settings(found: Found, settings: dict[str, Setting]) -> dict[str, Setting]:
    """Drop and report invalid names, and empty engine settings that no other value references."""
    usable, unset = {}, defaultdict(list)
    for name, setting in settings.items():
        if not is_name(name):
            found.to_do.append(_bad_name(setting.file, setting.line))
        elif is_engine_setting(name) and not setting.reveal():
            unset[setting.file].append(name)
        else:
            usable[name] = setting
    for name in {name for setting in usable.values() for name in referenced_names(setting.reveal())} & settings.keys():
        usable[name] = settings[name]
    for file, names in unset.items():
        if left := sorted(name for name in names if name not in usable):
            message = f"{counted(len(left), 'empty engine setting')}: {', '.join(left)}."
            found.left_out.append(Problem("empty-setting", message, file=file))
    return usable


def _bad_name(file: str, line: int | None) -> Problem:
    hint = "Rename it with letters, digits, underscores, dots and hyphens, and import again."
    return Problem("bad-name", "A variable is skipped, because its name is not valid.", hint, file, line)


def _add_values(
    found: Found, group: FoundGroup, environment: str, settings: dict[str, Setting], changing: set[str], engine: str
) -> None:
    """Add one environment's values. The variables in `changing` may change before the engine expands them."""
    fixed = settings.keys() - changing - _in_cycles(found, settings)
    fixed -= {name for name, setting in settings.items() if re.search("%%[^%]+%%", setting.reveal())}
    for name, setting in settings.items():
        variable = group.variables.setdefault(name, FoundVariable(name))
        variable.description = variable.description or setting.description
        variable.values[environment] = _value(variable, setting, fixed, engine)


def _in_cycles(found: Found, settings: dict[str, Setting]) -> set[str]:
    """Report a reference cycle, and return the variables that are in a cycle or depend on one."""
    sorter = TopologicalSorter({name: referenced_names(setting.reveal()) for name, setting in settings.items()})
    try:
        sorter.prepare()
    except CycleError as failure:
        first, message = settings[failure.args[1][0]], f"These refer to each other: {', '.join(failure.args[1][1:])}."
        found.suspicious.append(Problem("cycle", message, "The engine fails on them.", first.file, first.line))
    left = set(settings)
    while ready := sorter.get_ready():
        sorter.done(*ready)
        left.difference_update(ready)
    return left


def _value(variable: FoundVariable, setting: Setting, fixed: Collection[str], engine: str) -> FoundValue:
    """Convert a setting to a value, in which only the references to `fixed` variables become a template."""
    text, pieces, position = setting.reveal(), [], 0
    for match in REFERENCE.finditer(text):
        if (name := match[1]) in fixed:
            pieces += [text[position : match.start()], name]
            position = match.end()
    pieces.append(text[position:])
    rest = "x".join(pieces[::2])
    variable.raw |= bool(_ENGINE_SYNTAX.search(rest) or (engine == "hop" and _RESOLVER.search(rest)))
    variable.secret |= is_ciphertext(text)
    if position:
        text = "".join(f"${{{piece}}}" if n % 2 else piece.replace("$", "$$") for n, piece in enumerate(pieces))
    return FoundValue(Reading(text), is_template=bool(position), file=setting.file, line=setting.line)


def _propagate_raw(group: FoundGroup) -> dict[str, set[str]]:
    """Mark as raw each variable that depends on a raw one. Return the names that each raw variable references."""
    names = {
        name: {other for value in variable.values.values() for other in referenced_names(str(value.text.reveal()))}
        for name, variable in group.variables.items()
    }
    users = defaultdict(set)
    for name, others in names.items():
        for other in others:
            users[other].add(name)
    raw = _reachable((name for name, variable in group.variables.items() if variable.raw), users)
    for name in raw:
        group.variables[name].raw, group.variables[name].type = True, "string"
    return {name: names[name] for name in raw}


def _reachable(start: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    reached = set(start)
    waiting = list(reached)
    while waiting:
        new = edges.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached


def _add_project_variables(
    job: FoundJob, flow: Flow, settings: dict[str, Setting], environments: Environments
) -> set[str]:
    """Declare a Hop project's variables in the job. Return those that the job can take from the group instead."""
    mentions = {name: set(referenced_names(setting.reveal())) for name, setting in settings.items()}
    wanted = (
        set(settings)
        if flow.runs_unknown
        else _reachable({*flow.may_use, *filter(is_engine_setting, settings)}, mentions)
    )
    shared = set()
    for name in sorted(filter(is_name, (wanted & settings.keys()) - job.variables.keys())):
        setting = settings[name]
        if not mentions[name] and all(others.get(name) is setting for others in environments.values()):
            shared.add(name)
        elif setting.reveal() or not is_engine_setting(name):
            variable = job.variables[name] = FoundVariable(name, description=setting.description)
            variable.default = _value(variable, setting, (), "hop")
    return shared


def _add_parameters(
    found: Found, job: FoundJob, flow: Flow, group: FoundGroup, environments: Environments, engine: str
) -> None:
    """Declare the flow's parameters as the job's own variables."""
    for name, (default, description, line) in flow.parameters.items():
        if not is_name(name):
            found.to_do.append(_bad_name(flow.file, line))
            continue
        # In Hop, a non-empty variable overrides the parameter's default. In Kettle, the parameter hides the variable.
        given = {e: s[name] for e, s in environments.items() if engine == "hop" and name in s and s[name].reveal()}
        if given and len(given) == len(environments):
            continue
        variable = job.variables[name] = FoundVariable(name, "string", description, parameter=True)
        variable.default = _value(variable, Setting(Reading(default), flow.file, line), (), engine)
        variable.values = {environment: _value(variable, setting, (), engine) for environment, setting in given.items()}
        if engine == "kettle" and name in group.variables:
            message = f"The parameter {name} of {flow.name} hides the variable of that name in kettle.properties."
            hint = "The job gets the parameter's default, as in Kettle."
            found.suspicious.append(Problem("hidden-variable", message, hint, flow.file, line))
