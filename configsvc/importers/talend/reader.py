"""Read a Talend project, a folder of items, an exported zip or a built job, with the values that its jobs get.

Nothing is decrypted, and no Java is evaluated. If a relevant file cannot be read, the whole source is refused.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from configsvc.documents.schemas import Load
from configsvc.formats.talend.values import PASSWORDS, Read, date_format, is_ciphertext, our_type, parse_as_job
from configsvc.importers.source_files import Source, open_source
from configsvc.importers.source_model import (
    Found,
    FoundGroup,
    FoundJob,
    FoundOverride,
    FoundValue,
    FoundVariable,
    ReadOptions,
)
from configsvc.importers.talend import builds, items, loaded_files
from configsvc.importers.talend.builds import as_built, is_encrypted
from configsvc.importers.talend.items import CONNECTION, GROUP, JOB, Entry, Item
from configsvc.importers.talend.projects import Projects, leave_out_studio_output
from configsvc.model.definitions import Reading
from configsvc.model.passwords import may_be_secret
from configsvc.model.problems import Problem, Refusal, refuse_errors

_ATTRIBUTES = {
    "url": "URL",
    "host": "ServerName",
    "port": "Port",
    "database": "SID",
    "user": "Username",
    "password": "Password",
}
_DRIVERS = {
    "mariadb": "mariadb",
    "mysql|aurora": "mysql",
    "postgres|greenplum|redshift": "postgresql",
    "oracle": "oracle",
    "sql server|mssql": "mssql",
    "db2": "db2",
}
_URLS = {
    "mariadb": "jdbc:mariadb://{host}:{port}/{database}?",
    "mysql": "jdbc:mysql://{host}:{port}/{database}?",
    "postgresql": "jdbc:postgresql://{host}:{port}/{database}?",
    "mssql": "jdbc:sqlserver://{host}:{port};databaseName={database};",
    "jtds": "jdbc:jtds:sqlserver://{host}:{port}/{database};",
}
_ABOUT_TLS = re.compile("ssl|encrypt", re.IGNORECASE)
_Constant = Callable[[str], str | None]
"""Returns a variable's value if it is the same in all of the job's environments and is not a secret."""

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
    """The load has no exact translation. The argument says what the job loads its values from."""


def read(source: Path, options: ReadOptions) -> Found:
    path = source.parent if source.name == "talend.project" and source.is_file() else source
    with open_source(path, beside=(f"{path.stem}.item", f"{path.stem}.properties")) as files:
        leave_out_studio_output(files)
        found = Found(left_out=files.left_out)
        described = _describe_items(files, options)
        if not described and not builds.has_builds(files):
            if (loaded := loaded_files.read(files, source, options)).groups:
                return loaded
            message = "The source has no Talend context group, job, built job or implicit-load file."
            hint = (
                "Give a project's folder, an exported zip or a built job. For a .properties file, use "
                "`ctx import properties`, or add --separator = if a job reads it in an implicit load."
            )
            raise Refusal(Problem("nothing-found", message, hint, str(source)))
        chosen = items.deduplicate(_load_contents(files, items.latest(described, found), options), found)
        jobs = builds.with_builds(files, [item for item in chosen if item.kind == JOB], described, found)
    found.suspicious += files.warnings
    groups = [item for item in chosen if item.kind == GROUP]
    for item in groups + jobs:
        items.rename_case_clashes(item, found, options)
    converter = _Converter(found)
    for name, item in items.by_unique_name(groups, found).items():
        converter.add_group(name, item)
    for item in chosen:
        if item.kind == CONNECTION:
            converter.add_connection(item)
    for name, item in items.by_unique_name(jobs, found).items():
        converter.add_job(name, item)
    return found


def _describe_items(files: Source, options: ReadOptions) -> list[Item]:
    projects, described, problems = Projects(files), [], list[Problem]()
    for stem, pair in options.progress(items.item_files(files).items(), "Finding items"):
        with _collect_problems(problems):
            if item := items.describe(files, projects, stem, *pair):
                described.append(item)
    refuse_errors(problems)
    return described


def _load_contents(files: Source, copies: list[list[Item]], options: ReadOptions) -> list[list[Item]]:
    problems: list[Problem] = []
    for item in options.progress([item for alike in copies for item in alike], "Reading items"):
        with _collect_problems(problems):
            item.content = items.read_content(files, item)
    refuse_errors(problems)
    return copies


@contextmanager
def _collect_problems(problems: list[Problem]) -> Iterator[None]:
    """Collect a Refusal's problems and continue, unless a size limit was exceeded."""
    try:
        yield
    except Refusal as refusal:
        if any(problem.code == "too-large" for problem in refusal.problems):
            raise
        problems += refusal.problems


class _Converter:
    """Converts items to groups and jobs. Groups must be added before the connections and jobs that use them.

    A job's build uses the job's own copy of each group value, so every copy is passed on as an override.
    """

    def __init__(self, found: Found) -> None:
        self._found = found
        self._groups = defaultdict[str, dict[str, FoundGroup]](dict)
        """The groups, keyed by id and then by project."""
        self._missing: set[str] = set()
        self._warned: set[tuple[str, str, str]] = set()

    def add_group(self, name: str, item: Item) -> None:
        variables = {key: self._variable(item, key, entry) for key, entry in _declared(item).items()}
        if not variables:
            self._found.left_out.append(Problem("empty", f'The group "{name}" has no variables.', file=item.file))
            return
        group = self._found.groups[name] = FoundGroup(name, variables, item.description, item.content.default)
        if item.id:
            self._groups[item.id][item.project.label] = group
        else:
            message = f'The group "{name}" has no .properties, which names its default environment and links its jobs.'
            hint = f"{item.content.default} is used as the default. Restore the file, and import again."
            self._found.to_do.append(Problem("item-undescribed", message, hint, item.file))

    def add_connection(self, item: Item) -> None:
        _add_connection(item, self._group(item.content.settings.get("ContextId", ""), item), self._found)

    def add_job(self, name: str, item: Item) -> None:
        job = self._found.jobs[name] = FoundJob(
            name, description=item.description, default_environment=item.content.default
        )
        variables = {}
        for key, entry in _declared(item).items():
            variable = variables[key] = self._variable(item, key, entry)
            if group := self._source_group(name, item, variable, entry):
                job.uses.setdefault(group.name, []).append(key)
                self._found.overrides += (
                    FoundOverride(environment, group.name, key, value, name)
                    for environment, value in variable.values.items()
                )
            else:
                job.variables[key] = variable
        job.has_load_settings = item.name.lower().endswith(".item")
        job.loads = _implicit_load(name, item, lambda key: _constant(variables.get(key)), self._found)

    def _group(self, group_id: str, user: Item) -> FoundGroup | None:
        """Find a group in the item's own project, or else in a referenced project."""
        groups = self._groups.get(group_id, {})
        return groups.get(user.project.label) or next(iter(groups.values()), None)

    def _source_group(self, job: str, item: Item, copy: FoundVariable, entry: Entry) -> FoundGroup | None:
        """Return the group that a job's variable is a copy of, or None if it must be the job's own variable."""
        if not entry.group_id:
            return None
        group = self._group(entry.group_id, item)
        if group is None:
            if entry.group_id not in self._missing:
                self._missing.add(entry.group_id)
                message = f'The job "{job}" uses a group that is deleted or not in the source.'
                hint = "As in Studio, each job keeps such a group's variables as its own."
                self._found.suspicious.append(Problem("group-missing", message, hint, variable=copy.name))
            return None
        original = group.variables.get(copy.name)
        if original and original.type == copy.type and (original.secret or not copy.secret):
            return group
        difference = "declares it with another type" if original else "no longer has it"
        message = f'The job "{job}" has {copy.name} from the group "{group.name}", which {difference}.'
        hint = "It is imported as the job's own variable."
        self._found.suspicious.append(Problem("copy-detached", message, hint, item.file, entry.line))
        return None

    def _variable(self, item: Item, name: str, declared: Entry) -> FoundVariable:
        entries = {environment: named.get(name) for environment, named in item.content.contexts.items()}
        values = {
            environment: self._value(name, declared.type, entry, environment)
            if entry
            else FoundValue(Reading(None), file=item.file)
            for environment, entry in entries.items()
        }
        present = [entry for entry in entries.values() if entry]
        comment = declared.comment or next((entry.comment for entry in present if entry.comment), "")
        secret = any(entry.type in PASSWORDS for entry in present) or any(value.is_needed for value in values.values())
        kind = our_type(declared.type)
        formats = {date_format(as_built(entry.text).text or "") for entry in present if kind == "datetime"} - {None}
        # With two patterns, neither is used, since each could misread the other's dates.
        date_pattern = formats.pop() if len(formats) == 1 else None
        return FoundVariable(name, kind, comment.strip(), secret, format=date_pattern, values=values)

    def _value(self, name: str, talend_type: str, entry: Entry, environment: str) -> FoundValue:
        built = Read(entry.text) if entry.is_built else as_built(entry.text)
        is_password = entry.type in PASSWORDS or (entry.is_built and not entry.type and may_be_secret(name, entry.text))
        if is_encrypted(built.text or "", is_password, entry.is_built):
            text = built.text or ""
            # Only the old ciphertext format of items is unsalted. A build encrypts again, in another format.
            is_comparable = not (entry.is_built or is_ciphertext(text))
            digest = sha256(text.encode(errors="replace")).hexdigest()
            return FoundValue(
                Reading(None),
                is_needed=True,
                file=entry.file,
                line=entry.line,
                digest=digest,
                is_comparable=is_comparable,
            )
        read = parse_as_job(talend_type, built.text or "")
        # Warn once, not for every job's copy.
        if (warning := read.warning or built.warning) and (name, entry.text, warning) not in self._warned:
            self._warned.add((name, entry.text, warning))
            hint = "It is imported as the job reads it. Correct it if that is not intended."
            self._found.suspicious.append(
                Problem("odd-value", warning, hint, entry.file, entry.line, environment, name)
            )
        return FoundValue(Reading(read.text), file=entry.file, line=entry.line)


def _declared(item: Item) -> dict[str, Entry]:
    """Return each variable's declaration. Every environment has types, but a job compiles with the default one's."""
    declared = dict(item.content.contexts.get(item.content.default or "", {}))
    for entries in item.content.contexts.values():
        for name, entry in entries.items():
            declared.setdefault(name, entry)
    return declared


def _constant(variable: FoundVariable | None) -> str | None:
    if variable is None or variable.secret or variable.type != "string":
        return None
    first, *others = (value.text.reveal() for value in variable.values.values())
    if not isinstance(first, str) or may_be_secret(variable.name, first):
        return None
    return first if all(other == first for other in others) else None


def _add_connection(item: Item, group: FoundGroup | None, found: Found) -> None:
    """Make a database connection in context mode the `connection:` of the group whose variables it uses."""
    attributes, what = item.content.settings, f'The connection "{item.label}"'
    if attributes.get("ContextMode") != "true":
        found.left_out.append(Problem("connection", f"{what} is not in context mode.", file=item.file))
    elif group is None:
        message = f"{what} takes its values from a group that is not in the source."
        found.to_do.append(Problem("group-missing", message, "Import the whole project.", item.file))
    elif not (connection := _connection(attributes, group.variables)):
        message = f'{what} has no server or URL among the variables of "{group.name}".'
        found.left_out.append(Problem("connection", message, file=item.file))
    elif group.connection not in ({}, connection):
        message = f'{what} is skipped, because the group "{group.name}" already has a connection.'
        found.left_out.append(Problem("connection", message, file=item.file))
    else:
        group.connection = connection


def _connection(attributes: Mapping[str, str], variables: Mapping[str, FoundVariable]) -> dict[str, str]:
    """Build the `connection:` option from a connection's attributes. It is empty without a server or URL."""
    parts = {}
    for key, attribute in _ATTRIBUTES.items():
        text = attributes.get(attribute, "").strip()
        if (name := text.removeprefix("context.")) != text:
            if name in variables:
                parts[key] = f"${{{name}}}"
        elif key not in ("url", "password") and re.fullmatch(r"[0-9]+" if key == "port" else r"[\w.-]+", text):
            parts[key] = text
    login = {key: parts[key] for key in ("user", "password") if key in parts}
    if "url" in parts:
        return {"url": parts["url"]} | login
    kind = attributes.get("DatabaseType", "").lower()
    if "host" not in parts or not kind:
        return {}
    if kind == "oracle with sid" and "database" in parts:
        # `database` would be a service name.
        return {"url": f"jdbc:oracle:thin:@{parts['host']}:{parts.get('port', '1521')}:{parts['database']}"} | login
    product = "mariadb" if attributes.get("dbVersionString") == "MARIADB" else kind
    known = (driver for words, driver in _DRIVERS.items() if re.search(words, product))
    driver = next(known, re.sub(r"\W", "", kind))
    form = _URLS.get("jtds" if attributes.get("dbVersionString") == "JTDS" else driver)
    if form and {"port", "database"} <= parts.keys() and (options := _tls_options(attributes, variables)):
        return {"url": form.format(**parts) + options} | login
    return {"driver": driver} | parts


def _tls_options(attributes: Mapping[str, str], variables: Mapping[str, FoundVariable]) -> str | None:
    """Return the template for a connection's additional parameters if they concern TLS, so that a login obeys them."""
    variable = variables.get(attributes.get("AdditionalParams", "").strip().removeprefix("context."))
    texts = (str(value.text.reveal()) for value in variable.values.values()) if variable else ()
    return f"${{{variable.name}}}" if variable and any(map(_ABOUT_TLS.search, texts)) else None


def _implicit_load(name: str, job: Item, constant: _Constant, found: Found) -> tuple[Load, ...] | None:
    """Translate a job's implicit context load to `load:`.

    A load that cannot be translated exactly reads its path from an OS variable that nobody has set. The job's export
    then fails until a person corrects it, rather than giving the values that the load would have replaced.
    """
    settings = job.content.settings
    if settings.get("IMPLICITCONTEXT_USE_PROJECT_SETTINGS") == "true" and job.project.settings:
        settings = dict(job.project.settings)
    from_file = settings.get("FROM_FILE_FLAG_IMPLICIT_CONTEXT") == "true"
    from_table = settings.get("FROM_DATABASE_FLAG_IMPLICIT_CONTEXT") == "true"
    if settings.get("IMPLICIT_TCONTEXTLOAD") != "true" or not (from_file or from_table):
        return None
    placeholder = re.sub(r"\W", "_", f"TALEND_LOAD_{name}", flags=re.ASCII).upper()
    hint = f"Correct `load:` in the job's schema, or set {placeholder} to the file. Until then its export is refused."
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
        path = _translate(expression, constant, "a path")
        if not _ABSOLUTE.match(path):
            raise _Untranslatable("a path that is empty, or relative to where the job is installed")
    except _Untranslatable as reason:
        found.to_do.append(Problem("implicit-load", f'The job "{name}" loads values from {reason}.', hint, job.file))
        path = f"${{env:{placeholder}}}"
    else:
        if re.search(r"\bcontext\.", re.sub(r'"(?:[^"\\]|\\.)*"', "", expression)):
            message = f'The job "{name}" takes the path of its implicit load from a variable. `load:` has its value.'
            hint = "If a launcher sets that variable, write ${env:NAME} in the job's `load:` instead."
            found.to_do.append(Problem("implicit-load", message, hint, job.file))
    return (Load(path, format="talend", separator=separator, encoding=encoding),)


def _encoding(name: str) -> str | None:
    """Return the code page that the job reads the file in. Unicode is recognised without being named."""
    try:
        codec = codecs.lookup(name.strip('" ')).name
    except (LookupError, ValueError):
        raise _Untranslatable("a file in an unknown encoding") from None
    return None if codec.startswith("utf") else codec


def _separator(expression: str, constant: _Constant) -> str:
    text = _translate(expression, constant, "a file with a separator")
    if "${" not in text:
        text = text.replace("$$", "$").replace("\\t", "\t")
        # Talend puts it in a regular expression, and escapes only a single character and ||.
        if len(text) == 1 or text == "||":
            return text
        if re.fullmatch(r"(?:[^][\\.|?*+(){}^$]|\\\W)+", text):
            return re.sub(r"\\(.)", r"\1", text)
    raise _Untranslatable("a file whose separator is not plain text")


def _translate(expression: str, constant: _Constant, what: str) -> str:
    """Translate a concatenation of Java strings to the template syntax of a load's path."""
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
                raise _Untranslatable(f"{what} that depends on {variable}, which has no constant value")
            parts.append(text.replace("$", "$$"))
        elif term["slash"]:
            parts.append("/")
        else:
            text = re.sub(r"\\(.)", lambda escape: escape[1].replace("t", "\t"), term["literal"])
            parts.append(text.replace("$", "$$"))
    return "".join(parts)
