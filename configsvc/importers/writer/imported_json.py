"""Read and write `imported.json`, the record of what earlier imports added.

It lets an import tell what a person removed from what is new in the source. It has names and options, never values.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from configsvc.documents.layout import Place, place_of
from configsvc.model.encoding import decode
from configsvc.model.problems import BadValue, Problem, Refusal
from configsvc.model.renames import Declared, Renames
from configsvc.model.sealed import short_id
from configsvc.model.variables import JOB

FILE = "imported.json"
SEALED_VALUES, SEALED_DEFAULTS = "sealed", "sealed defaults"
"""The stems under which the record lists the `short_id` of each value that an import sealed. That is a hash of the
ciphertext, which is random, so it says nothing about the password."""

_Facts = dict[str, set[str]]
_IN_ENVIRONMENT = re.compile(r"((?:variable \S+ )?(?:\S+ )??in) (.+)")
_ALL, _ALL_BUT = "*", "* but "


class ImportRecord:
    """The content of `imported.json`.

    A stem is a file's path without its extension. A fact is something that an import added to that file, such as
    "exists" or "variable host".
    """

    def __init__(self, content: bytes | None = None) -> None:
        """Parse the file's content. Raises Refusal if it is not a valid record."""
        try:
            data = {} if content is None else json.loads(decode(content))
            self.renames = _texts(data.get("map", {}))
            self.vault_prefix: str | None = data.get("vault_prefix") and data["vault_prefix"].strip("/")
            self.engines = _texts(data.get("jobs", {}))
            """For each job, the product that it came from."""
            self.former_names = {name: list(map(str, old)) for name, old in data.get("renamed", {}).items()}
            """The earlier names of each renamed environment, which its secrets' references may still contain."""
            self.preferred = list(map(str, data.get("prefer", ())))
            self.flattened = {key: bool(choice) for key, choice in data.get("flatten", {}).items()}
            self.refactored = _read_renames(data.get("refactored", {}))
            """Where the groups, jobs, customers and variables are today, by the names that they were imported under."""
            self._earlier = {stem: set(map(str, facts)) for stem, facts in data.get("brought", {}).items()}
            for stem, fact in _unfolded(data.get("by_environment", {}), data.get("environments", [])):
                self._earlier.setdefault(stem, set()).add(fact)
        except (BadValue, ValueError, AttributeError, TypeError, RecursionError) as failure:
            line = failure.lineno if isinstance(failure, json.JSONDecodeError) else None
            hint = "Restore it, or keep both sides of a merge conflict. Without it, an import undoes removals."
            raise Refusal(Problem("bad-record", "This is not the JSON that ctx wrote.", hint, FILE, line)) from None
        self.passwords: dict[str, str] = {}
        """The digest of the password that each reference chosen in this run stands for. It is never saved."""
        self._now = {stem: set(facts) for stem, facts in self._earlier.items()}
        self._as_read = self._content()

    def had(self, stem: str, fact: str) -> bool:
        """Return whether an earlier import added this fact."""
        return fact in self._earlier.get(stem, ())

    def add(self, stem: str, fact: str) -> None:
        self._now.setdefault(stem, set()).add(fact)

    def remember(self, renames: Iterable[tuple[str, str]]) -> None:
        """Store the `--map` options for later imports."""
        given = dict(renames)
        replaced = {old.casefold() for old in given}
        self.renames = {old: new for old, new in self.renames.items() if old.casefold() not in replaced} | given

    def mapping(self, in_use: Iterable[str]) -> dict[str, str]:
        """Map the source's environment names to the workspace's. A former name counts unless it is in use again."""
        taken = {name.casefold() for name in (*in_use, *self.renames)}
        former = {old: new for new, names in self.former_names.items() for old in names if old.casefold() not in taken}
        return former | self.renames

    def keys_in(self, stem: str) -> set[str]:
        """Return the variables that earlier imports gave values in a file."""
        return self._earlier.get(stem, set())

    def has_in(self, environment: str, stem: str) -> bool:
        """Return whether an earlier import added this group or job, such as `schemas/db`, to the environment."""
        values = stem.replace("schemas/", f"environments/{environment}/", 1)
        return values in self._earlier or self.had(stem, f"in {environment}")

    def rename_environment(self, old: str, new: str) -> None:
        """Move an environment's facts to its new name, and direct later imports there too."""
        if not self.had(f"environments/{old}", "exists"):
            return

        def renamed(facts: dict[str, set[str]]) -> dict[str, set[str]]:
            result: dict[str, set[str]] = {}
            for stem, own in facts.items():
                if f"{stem}/".startswith(f"environments/{old}/"):
                    stem = f"environments/{new}{stem.removeprefix(f'environments/{old}')}"
                moved = (fact.removesuffix(old) + new if f" {fact}".endswith(f" in {old}") else fact for fact in own)
                result.setdefault(stem, set()).update(moved)
            return result

        self._earlier, self._now = renamed(self._earlier), renamed(self._now)
        self.former_names[new] = sorted({*self.former_names.get(new, ()), *self.former_names.pop(old, ()), old} - {new})
        self.add(f"environments/{old}", "exists")
        self.renames = {name: new if to.casefold() == old.casefold() else to for name, to in self.renames.items()}

    def forget(self, is_gone: Callable[[str], bool]) -> None:
        """Drop the facts about these stems, so that the next import treats them as new."""
        self._earlier, self._now = (
            {stem: own for stem, own in facts.items() if not is_gone(stem)} for facts in (self._earlier, self._now)
        )

    def follow(self, renames: Renames) -> None:
        """Move the facts to where a refactoring put their subjects, and direct later imports there too."""
        known = self.refactored
        customers = {place.customer for stem in self._now if (place := place_of(f"{stem}.yaml"))}
        self.refactored = Renames(
            _chained(known.groups, renames.groups, lambda name: f"schemas/{name}" in self._now),
            _chained(known.jobs, renames.jobs, lambda name: f"schemas/jobs/{name}" in self._now),
            _chained(known.customers, renames.customers, customers.__contains__),
        )
        variables = self._chained_variables(known, renames)
        self.refactored = self.refactored._replace(
            variables={old: new for old, new in variables.items() if new != self.refactored.variable(old)}
        )
        self.engines |= {new: self.engines[old] for old, new in renames.jobs.items() if old in self.engines}
        self._earlier, self._now = _moved(self._earlier, renames), _moved(self._now, renames)

    def _chained_variables(self, known: Renames, renames: Renames) -> dict[Declared, Declared]:
        """Return where each variable ends up that an earlier refactoring or this one has touched."""
        variables, origins = dict(known.variables), defaultdict(list)
        for name in [*known.groups, *(f"jobs/{job}" for job in known.jobs)]:
            origins[known.schema(name)].append(name)
        arrived = {(old.schema, new) for old, new in variables.items()}
        for variable in renames.variables:
            if f"variable {variable.name}" in self._now.get(f"schemas/{variable.schema}", ()):
                for schema in origins.get(variable.schema, [variable.schema]):
                    if (schema, variable) not in arrived:
                        variables.setdefault(variable._replace(schema=schema), variable)
        return {old: renames.variable(new) for old, new in variables.items()}

    def follow_reseal(self, targets: Iterable[tuple[str, str]]) -> None:
        """Note the old and new text of each resealed value, so that an import still knows which it wrote."""
        for old, new in targets:
            for stem in (SEALED_VALUES, SEALED_DEFAULTS):
                if self.had(stem, short_id(old)):
                    self.add(stem, short_id(new))

    def changed(self) -> dict[str, bytes]:
        """Return the file to write, if the record has changed."""
        content = self._content()
        return {FILE: content} if self._now and content != self._as_read else {}

    def _content(self) -> bytes:
        data: dict[str, object] = {"map": self.renames, "vault_prefix": self.vault_prefix, "jobs": self.engines}
        groups, jobs, customers, variables, _ = self.refactored
        keys = {" ".join(old): " ".join(new) for old, new in variables.items()}
        refactored = {"groups": groups, "jobs": jobs, "customers": customers, "variables": keys}
        optional = {
            "renamed": self.former_names,
            "prefer": self.preferred,
            "flatten": self.flattened,
            "refactored": {kind: dict(names) for kind, names in refactored.items() if names},
        }
        data |= _folded(self._now) | {key: value for key, value in optional.items() if value}
        return f"{_json(data, 2)}\n".encode()


def read_record(root: Path) -> ImportRecord:
    """Read a workspace's record, which is empty if there is none."""
    try:
        return ImportRecord((root / FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return ImportRecord()
    except OSError as failure:
        message = f"The file cannot be read: {failure.strerror}."
        raise Refusal(Problem("unreadable", message, "Check its permissions.", FILE)) from None


def _texts(data: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in data.items()}


def _json(data: object, levels: int, indent: str = "") -> str:
    """Write JSON with a line for each key of the outer `levels`, so that git can merge two imports."""
    if not (levels and data and isinstance(data, dict)):
        return json.dumps(data, sort_keys=True)
    lines = (f"{indent} {json.dumps(key)}: {_json(data[key], levels - 1, f'{indent} ')}" for key in sorted(data))
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _folded(facts: _Facts) -> dict[str, object]:
    """State once each fact that holds in several environments, under the shortest name for those environments."""
    brought: dict[str, list[str]] = defaultdict(list)
    where: dict[tuple[str, str], set[str]] = defaultdict(set)
    for stem, own in facts.items():
        parts = stem.split("/", 2)
        for fact in sorted(own):
            if parts[0] == "environments" and len(parts) == 3:
                where[f"environments/*/{parts[2]}", fact].add(parts[1])
            elif match := _IN_ENVIRONMENT.fullmatch(fact):
                where[stem, match[1]].add(match[2])
            else:
                brought[stem].append(fact)
    everywhere = {name for names in where.values() for name in names}
    folded: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (stem, fact), names in sorted(where.items()):
        others = everywhere - names
        key = ",".join(sorted(names)) if len(names) <= len(others) else _ALL_BUT + ",".join(sorted(others))
        folded[stem][key if others else _ALL].append(fact)
    return {"brought": brought, "environments": sorted(everywhere), "by_environment": folded}


def _unfolded(folded: dict[str, dict[str, list[str]]], everywhere: list[str]) -> Iterator[tuple[str, str]]:
    for stem, by_key in folded.items():
        for key, facts in by_key.items():
            listed = set(key.removeprefix(_ALL_BUT).split(","))
            for name in set(everywhere) - listed if key.startswith(_ALL) else listed:
                for fact in map(str, facts):
                    yield (stem.replace("*", name, 1), fact) if "*" in stem else (stem, f"{fact} {name}")


def _read_renames(data: dict[str, Any]) -> Renames:
    groups, jobs, customers, keys = (_texts(data.get(kind, {})) for kind in Renames._fields[:4])
    variables = {Declared(*old.rsplit(" ", 1)): Declared(*new.rsplit(" ", 1)) for old, new in keys.items()}
    return Renames(groups, jobs, customers, variables)


def _chained(known: Mapping[str, str], step: Mapping[str, str], was_imported: Callable[[str], bool]) -> dict[str, str]:
    """Extend the earlier renames by one step. A name maps to itself only where others were merged into it."""
    taken = set(known.values())
    first = {name: name for name in (*step, *step.values()) if name not in taken and was_imported(name)}
    result = {old: step.get(new, new) for old, new in (first | dict(known)).items()}
    shared = {new for old, new in result.items() if old != new}
    return {old: new for old, new in result.items() if new in shared}


def _moved(facts: _Facts, renames: Renames) -> _Facts:
    result: _Facts = defaultdict(set)
    for stem, own in facts.items():
        for fact in own:
            for new_stem, new_fact in _moved_fact(stem, fact, renames):
                result[new_stem].add(new_fact)
    return dict(result)


def _moved_fact(stem: str, fact: str, renames: Renames) -> Iterator[tuple[str, str]]:
    """Yield what a fact becomes after a refactoring, each with its stem."""
    if place := place_of(f"{stem}.yaml"):
        group, dot, name = fact.partition(".")
        new = renames.variable(Declared(f"jobs/{place.job}" if group == JOB else group, name))
        place = place._replace(
            group=place.group and (new.schema if dot else renames.schema(place.group)),
            job=renames.jobs.get(place.job or "", place.job),
            customer=renames.customers.get(place.customer or "", place.customer),
        )
        yield place.stem, f"{JOB if new.schema.startswith('jobs/') else new.schema}.{new.name}" if dot else fact
        if group == JOB and not (new.job or place.instance or place.customer):
            yield Place(place.environment, new.schema).stem, new.key  # The job's value may be the group's from here on.
        return
    if not stem.startswith("schemas/"):
        yield stem, fact
        return
    schema = stem.removeprefix("schemas/")
    stem = f"schemas/{renames.schema(schema)}"
    match fact.split(" "):
        case ["uses", key]:
            yield stem, "uses " + ".".join(renames.variable(Declared(*key.split(".", 1))))
        case ["variable", name, *rest]:
            new = renames.variable(Declared(schema, name))
            yield f"schemas/{new.schema}", " ".join(["variable", new.name, *rest])
            yield f"schemas/{new.schema}", "exists"
            if schema.startswith("jobs/") and not new.schema.startswith("jobs/"):
                yield stem, f"uses {new.schema}.{new.name}"
        case _:
            yield stem, fact
