"""A job's implicit load as a `load:`.

What cannot be translated exactly becomes a load from an OS variable that nobody has set. The job's export is then
refused until a person has settled it, rather than giving the values that the load would have replaced.
"""

import codecs
import re
from collections.abc import Callable

from configsvc.importers.found import Found
from configsvc.importers.talend.items import Item
from configsvc.model.problems import Problem
from configsvc.model.schemas import Load

Constant = Callable[[str], str | None]
"""A variable's text, if it is the same in every environment of the job, and no secret."""

_TERM = re.compile(
    r"""\s*(?: "(?P<literal>(?:[^"\\]|\\[\\"'t])*)"
             | (?:java\.lang\.)?System\.getenv\(\s*"(?P<os>\w+)"\s*\)
             | context\.(?:getProperty\(\s*"(?P<property>\w+)"\s*\)|(?P<variable>\w+))
             | (?P<slash>(?:java\.io\.)?File\.separator|System\.getProperty\(\s*"file\.separator"\s*\))
           )\s*(?:\+(?!\Z)|\Z)""",
    re.VERBOSE,
)
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]|\$\{env:")


class _Untranslatable(Exception):
    pass


def loads(name: str, job: Item, constant: Constant, found: Found) -> tuple[Load, ...] | None:
    settings = job.content.settings
    if settings.get("IMPLICITCONTEXT_USE_PROJECT_SETTINGS") == "true" and job.project.settings:
        settings = dict(job.project.settings)
    from_file = settings.get("FROM_FILE_FLAG_IMPLICIT_CONTEXT") == "true"
    from_table = settings.get("FROM_DATABASE_FLAG_IMPLICIT_CONTEXT") == "true"
    if settings.get("IMPLICIT_TCONTEXTLOAD") != "true" or not (from_file or from_table):
        return None
    stand_in = re.sub(r"\W", "_", f"TALEND_LOAD_{name}", flags=re.ASCII).upper()
    hint = f"Correct `load:` in the job's schema, or set {stand_in} to the file. Until then its export is refused."
    separator, encoding, expression = None, None, settings.get("IMPLICIT_TCONTEXTLOAD_FILE", "")
    try:
        if not from_file:
            hint = (
                "Run `ctx import table`, then remove `load:` from the job's schema. Until then its export is refused."
            )
            raise _Untranslatable("a database table")
        separator = _separator(settings.get("FIELDSEPARATOR", '";"'), constant)
        if settings.get("OVERRIDE_ENCODING_FLAG") == "true":
            encoding = _encoding(settings.get("OVERRIDE_ENCODING_IN_EXTRA", ""))
        path = _translated(expression, constant, "a path")
        if not _ABSOLUTE.match(path):
            raise _Untranslatable("a path that is empty, or relative to where the job is installed")
    except _Untranslatable as reason:
        found.to_do.append(Problem("implicit-load", f'The job "{name}" loads values from {reason}.', hint, job.file))
        path = f"${{env:{stand_in}}}"
    else:
        if re.search(r"\bcontext\.", re.sub(r'"(?:[^"\\]|\\.)*"', "", expression)):
            message = f'The job "{name}" takes the path of its implicit load from a variable. `load:` has it as it is.'
            hint = "If a launcher sets that variable, write ${env:NAME} in the job's `load:` instead."
            found.to_do.append(Problem("implicit-load", message, hint, job.file))
    return (Load(path, format="talend", separator=separator, encoding=encoding),)


def _encoding(name: str) -> str | None:
    """Return the code page that the job reads the file in. Unicode is recognised without being named."""
    try:
        codec = codecs.lookup(name.strip('" ')).name
    except (LookupError, ValueError):
        raise _Untranslatable("a file in an encoding that is unknown here") from None
    return None if codec.startswith("utf") else codec


def _separator(expression: str, constant: Constant) -> str:
    text = _translated(expression, constant, "a file with a separator")
    if "${" not in text:
        text = text.replace("$$", "$").replace("\\t", "\t")
        # Talend puts it in a regular expression, and escapes only a single character and ||.
        if len(text) == 1 or text == "||":
            return text
        if re.fullmatch(r"(?:[^][\\.|?*+(){}^$]|\\\W)+", text):
            return re.sub(r"\\(.)", r"\1", text)
    raise _Untranslatable("a file whose separator is not plain text")


def _translated(expression: str, constant: Constant, what: str) -> str:
    """A sum of Java strings, in the grammar of a load's path."""
    parts, position, expression = [], 0, expression.strip()
    while position < len(expression):
        term = _TERM.match(expression, position)
        if term is None:
            raise _Untranslatable(f"{what} that Java computes")
        position = term.end()
        if term["os"]:
            parts.append(f"${{env:{term['os']}}}")
        elif variable := term["variable"] or term["property"]:
            if (text := constant(variable)) is None:
                raise _Untranslatable(f"{what} that depends on {variable}, which has no one value in all environments")
            parts.append(text.replace("$", "$$"))
        elif term["slash"]:
            parts.append("/")
        else:
            text = re.sub(r"\\(.)", lambda escape: escape[1].replace("t", "\t"), term["literal"])
            parts.append(text.replace("$", "$$"))
    return "".join(parts)
