"""Read a flat list of names and texts, a properties or dotenv file, as one environment of one group."""

import re
from pathlib import Path

from configsvc import formats
from configsvc.formats.loading import text_of
from configsvc.importers.dotenv_references import templates
from configsvc.importers.found import Found, FoundGroup, FoundValue, FoundVariable, ReadOptions
from configsvc.model.definitions import Reading
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import Problem, Refusal, refuse_errors
from configsvc.providers import Providers


def read_properties(source: Path, options: ReadOptions) -> Found:
    return _read(source, "properties", options.environment or source.stem, options)


def read_dotenv(source: Path, options: ReadOptions) -> Found:
    named = re.fullmatch(r"\.?env\.(.+?)(?:\.local)?|\.?(.+)\.env", source.name, re.IGNORECASE)
    environment = options.environment or (named and (named[1] or named[2]))
    if not environment:
        hint = "Add --env NAME. Names such as .env.production and production.env need none."
        raise Refusal(Problem("no-environment", "The file's name gives no environment.", hint, str(source)))
    return _read(source, "dotenv", environment, options)


def _read(source: Path, format: str, environment: str, options: ReadOptions) -> Found:
    file = Providers({}, Path.cwd()).read_file(str(source), expand=False)
    if isinstance(file, Problem):
        raise Refusal(file)
    assignments, warnings = formats.read(file[1], str(source), format)
    expanded = templates(text_of(file[1])) if format == "dotenv" else {}
    warnings, to_do = [warning for warning in warnings if warning.code != "not-expanded"], []
    group, problems = FoundGroup(options.group or "context"), []
    for name, reading, origin in assignments:
        if not is_usable_name(name):
            message = "The name on this line cannot be a variable's."
            hint = "Rename it: a name has letters, digits, underscores, dots and hyphens."
            problems.append(Problem("bad-name", message, hint, origin.file, origin.line))
        value = FoundValue(reading, file=origin.file, line=origin.line)
        if name in expanded:
            value = FoundValue(Reading(expanded[name].template), is_template=True, file=origin.file, line=origin.line)
            if expanded[name].lost_default:
                message = f"{name} has a default for an OS variable, which is not carried over."
                hint = "Set that OS variable wherever this runs, or `ctx set` the value."
                to_do.append(Problem("default-lost", message, hint, origin.file, origin.line))
        group.variables[name] = FoundVariable(name, values={environment: value})
    refuse_errors(problems)
    return Found({group.name: group} if assignments else {}, to_do=to_do, suspicious=warnings)
