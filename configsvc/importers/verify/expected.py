"""Work out the text that a source gives each job and group in an environment, from what a reader found."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundValue, FoundVariable
from configsvc.model import limits
from configsvc.model.data import as_text
from configsvc.model.definitions import Name
from configsvc.model.passwords import UNKNOWN_PART, may_be_secret
from configsvc.model.problems import Refusal
from configsvc.model.templates import parse_template


@dataclass(frozen=True)
class Expected:
    """A variable's value in the source. It may be a secret."""

    variable: FoundVariable = field(repr=False)
    value: FoundValue = field(repr=False)
    text: str | None = field(repr=False)
    """The text with its references expanded. It is None for null, and for an encrypted value."""
    text_without_secrets: str = field(repr=False)
    """The same text, with UNKNOWN_PART for each reference to a variable that looks secret."""
    is_whole: bool = True
    """Whether no part of the text is encrypted."""


class SourceContexts:
    """The contexts of a source. Environments have the source's names here."""

    def __init__(self, found: Found) -> None:
        self._found = found
        self._copies = defaultdict[str | None, dict[str, dict[str, FoundValue]]](dict)
        """A Talend job's copies of its groups' values, by job, environment and name."""
        for override in found.overrides:
            self._copies[override.job].setdefault(override.environment, {})[override.name] = override.value

    def environments_of(self, owner: FoundGroup | FoundJob) -> set[str]:
        """Return the environments for which a group or job has values of its own."""
        names = {name for variable in owner.variables.values() for name in variable.values}
        return names.union(self._copies[owner.name]) if isinstance(owner, FoundJob) else names

    def of_job(self, job: FoundJob, environment: str) -> dict[str, Expected]:
        """Return what a job gets, by name."""
        copies, context = self._copies[job.name].get(environment, {}), dict[str, Expected]()
        for group, names in job.uses.items():
            variables = self._found.groups[group].variables
            context |= _expected(variables, names, environment, copies)
        return context | _expected(job.variables, job.variables, environment, {})

    @staticmethod
    def of_group(group: FoundGroup, environment: str) -> dict[str, Expected]:
        """Return a group's values, by name."""
        return _expected(group.variables, group.variables, environment, {})


def _expected(
    variables: Mapping[str, FoundVariable], names: Collection[str], environment: str, copies: Mapping[str, FoundValue]
) -> dict[str, Expected]:
    """Return the named variables that have a value in the environment, with their templates expanded."""

    def value_of(name: str) -> FoundValue | None:
        variable = variables.get(name)
        return (copies.get(name) or variable.values.get(environment, variable.default)) if variable else None

    done: dict[str, Expected] = {}
    waiting = list(names)  # A reader leaves no cycle among its templates, but a chain may be too long for recursion.
    while waiting:
        if (name := waiting.pop()) in done or (value := value_of(name)) is None:
            continue
        data = None if value.is_needed else value.text.reveal()
        text = None if data is None else as_text(data)
        if not (text and value.is_template):
            done[name] = Expected(variables[name], value, text, text or "", not value.is_needed)
            continue
        parts = parse_template(text, str).parts
        if needs := [p.key for p in parts if isinstance(p, Name) and p.key not in done and value_of(p.key)]:
            waiting += [name, *needs]
            continue
        pieces = [_piece(part.key, done) if isinstance(part, Name) else (str(part), str(part)) for part in parts]
        if sum(len(piece) for piece, _ in pieces) > limits.VALUE_BYTES:
            problem = limits.too_large("The value", limits.VALUE_BYTES).problem
            raise Refusal(problem._replace(file=value.file, line=value.line, variable=name))
        texts, masked = zip(*pieces, strict=True)
        is_whole = all(done[part.key].is_whole for part in parts if isinstance(part, Name) and part.key in done)
        done[name] = Expected(variables[name], value, "".join(texts), "".join(masked), is_whole)
    return {name: done[name] for name in names if name in done}


def _piece(name: str, done: Mapping[str, Expected]) -> tuple[str, str]:
    """Return the text that a reference stands for, with and without its secrets."""
    if (other := done.get(name)) is None:
        return f"${{{name}}}", f"${{{name}}}"
    is_secret = other.text and (other.variable.secret or may_be_secret(name))
    return other.text or "", UNKNOWN_PART if is_secret else other.text_without_secrets
