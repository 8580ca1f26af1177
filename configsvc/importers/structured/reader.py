"""Read JSON, YAML or TOML settings: one file, or a folder of them. Nested names are joined with dots.

A file is for the environment that its path names, has a section for each, or is shared by all.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from configsvc.importers.environment_files import EnvironmentFile, classify, with_endings
from configsvc.importers.source_files import open_source
from configsvc.importers.source_model import Found, ReadOptions
from configsvc.importers.structured import airflow, spring
from configsvc.importers.structured.documents import Document, Item, may_quote, parse
from configsvc.importers.structured.layers import Budget, Layer, flatten, merged
from configsvc.importers.structured.sections import (
    Sections,
    find_sections,
    inherited_in_part,
    is_section_name,
    spelled_alike,
)
from configsvc.importers.structured.variables import add_group, translated_names
from configsvc.model import limits
from configsvc.model.passwords import is_usable_name
from configsvc.model.problems import Problem, Refusal

_ENDINGS = {"json": (".json",), "yaml": (".yaml", ".yml"), "toml": (".toml",)}
_SETTINGS_NAME = re.compile(r"config|setting|(?<![a-z])(conf|cfg)(?![a-z])", re.IGNORECASE)
_AIRFLOW_NAME = re.compile(r"airflow|variables", re.IGNORECASE)


def read_json(source: Path, options: ReadOptions) -> Found:
    return _read("json", source, options)


def read_yaml(source: Path, options: ReadOptions) -> Found:
    return _read("yaml", source, options)


def read_toml(source: Path, options: ReadOptions) -> Found:
    return _read("toml", source, options)


def _read(kind: str, source: Path, options: ReadOptions) -> Found:
    named = spring.FILE_NAME.fullmatch(source.name)
    base_files = spring.BASE_FILES if kind == "yaml" and named and named[1] else ()
    with open_source(source, beside=base_files) as files:
        found = Found(left_out=files.left_out)
        names = with_endings(files, source, _ENDINGS[kind], found)
        is_one_file = names == [source.name]
        documents = {
            name: parse(kind, files.read(name, limits.DOCUMENT_BYTES), files.display_path(name), found.suspicious)
            for name in options.progress(files.names if is_one_file else names, "Reading files")
        }
        for_spring = {n: each for n, each in documents.items() if kind == "yaml" and spring.is_spring(n, each)}
        if for_spring and not _is_figaro(for_spring, options):
            message = "The file is not one of Spring's, as others in the folder are."
            found.left_out += (
                Problem("other-file", message, file=files.display_path(n)) for n in names if n not in for_spring
            )
            _refuse_several_applications(for_spring, source)
            profiles = spring.profiles(for_spring, options.environment, is_one_file, found.to_do)
            add_group(found, options.group or "context", profiles, "spring")
        else:
            _Settings(kind, {n: _only(each) for n, each in documents.items() if each}, options, found).add_groups()
    found.to_do = list(dict.fromkeys(found.to_do))
    return found


def _is_figaro(files: dict[str, list[Document]], options: ReadOptions) -> bool:
    """Return whether an `application.yml` has sections for environments, as those of Rails applications do."""
    [first, *others] = [document for documents in files.values() for document in documents] or [Document({}, "")]
    has_spring = any(key.split(".")[0] == "spring" for key in first.items)
    sections = None if others or has_spring else find_sections(first, options.environments, True, [])
    return bool(sections and sections.environments)


def _refuse_several_applications(files: dict[str, list[Document]], source: Path) -> None:
    bases = [name for name in files if not ((named := spring.FILE_NAME.fullmatch(Path(name).name)) and named[1])]
    folders = sorted({Path(name).parent.as_posix() for name in files})
    if len(folders) > 1 or any(not spring.FILE_NAME.fullmatch(Path(name).name) for name in bases[len(files) == 1 :]):
        message = "The folder has Spring files of several applications, or ones that are not named application*.yml."
        hint = "Import each application's folder, or each file, with its own --group or --env."
        raise Refusal(Problem("name-clash", message, hint, str(source)))


def _only(documents: list[Document]) -> Document:
    if documents[1:]:
        item = next(iter(documents[1].items.values()))
        hint = "Give each a file of its own. In a Spring file, start each with spring.config.activate.on-profile."
        raise Refusal(Problem("bad-yaml", "The file holds a second YAML document.", hint, item.file, item.line))
    return documents[0]


def _refuse_hop_files(documents: Iterable[Document]) -> None:
    for item in filter(None, (document.items.get("variables") for document in documents)):
        entries = item.data if isinstance(item.data, list) else []
        if entries and all(isinstance(entry, dict) and {"name", "value"} <= entry.keys() for entry in entries):
            raise Refusal(
                Problem("wrong-format", "This is a Hop environment file.", "Run `ctx import hop`.", item.file)
            )


class _Settings:
    """Works out each group's values in each environment, from files that are not Spring's."""

    def __init__(self, kind: str, documents: dict[str, Document], options: ReadOptions, found: Found) -> None:
        self._options, self._found = options, found
        self._known = [*options.environments, *filter(None, [options.environment])]
        self._descriptions: dict[str, str] = {}
        self._budget = Budget()
        if kind == "json":
            _refuse_hop_files(documents.values())
            documents = {
                name: each._replace(items=airflow.unwrap(each.items, self._descriptions))
                for name, each in documents.items()
            }
        self._documents = documents
        self._is_nested = self._choose_to_flatten(may_be_airflow=kind == "json")
        self._airflow_files = {
            name
            for name, each in documents.items()
            if kind == "json" and not self._is_nested
            if not self._is_only_sections(each) or airflow.is_as_exported(each)
        }

    def _is_only_sections(self, document: Document) -> bool:
        return all(
            is_section_name(name, self._known) and (item.items is not None or item.data is None)
            for name, item in document.items.items()
        )

    def _choose_to_flatten(self, may_be_airflow: bool) -> bool:
        """Return the user's choice, from this import or an earlier one, or else what the file makes plain."""
        group, choice = self._options.group or "context", self._options.flatten
        affected = {
            name: each.items[name]
            for each in self._documents.values()
            for name in (*(name for name, item in each.items.items() if item.items), *translated_names(each.items))
        }
        keys = [f"{group}.{name}" for name in affected if is_usable_name(name)]
        earlier = {self._options.flattened[key] for key in keys if key in self._options.flattened}
        if choice is None and len(earlier) == 1:
            [choice] = earlier
        if choice is None:
            choice = not (may_be_airflow and affected) or self._is_settings(affected)
        self._found.flattened = dict.fromkeys(keys, choice)
        return choice

    def _is_settings(self, affected: dict[str, Item]) -> bool:
        """Return whether JSON is settings and not Airflow's export. Raise Refusal if it could be either."""
        names = [Path(file).name for file in self._documents]
        is_export = all(map(airflow.is_as_exported, self._documents.values()))
        has_sections = all(map(self._is_only_sections, self._documents.values()))
        is_named_settings = any(map(_SETTINGS_NAME.search, names))
        if not is_export and (has_sections or (is_named_settings and not any(map(_AIRFLOW_NAME.search, names)))):
            return True
        name, item = min(affected.items(), key=lambda entry: entry[0])
        if is_export and not (has_sections or is_named_settings):
            message = "The file is laid out as Airflow's export, so each top-level name is one variable."
            hint = "If it is a file of settings, delete any variables that it brought, and import it with --flatten."
            self._found.to_do.append(Problem("not-flattened", message, hint, item.file))
            return False
        what = "an object" if item.items else "a placeholder"
        message = f"The value is {what}, which means one thing in a file of settings and another in Airflow's export."
        hint = (
            "For settings, add --flatten: objects become environments or names such as db.host. "
            "For Airflow's variables, add --no-flatten: each value stays as it is."
        )
        variable = name if may_quote([name]) else None
        raise Refusal(Problem("ambiguous-json", message, hint, item.file, item.line, variable=variable))

    def add_groups(self) -> None:
        files = classify(self._documents, self._options)
        has_subjects = len({file.subject for file in files}) > 1
        by_group = defaultdict[str, list[Sections]](list)
        for file in files:
            name = (file.subject if has_subjects else "") or self._options.group or "context"
            by_group[name].append(self._sections(file))
        environments = self._environments([sections for group in by_group.values() for sections in group])
        for name, group_files in by_group.items():
            values = {
                environment: merged(layers, self._budget)
                for environment in environments
                if (layers := self._layers(group_files, environment))
            }
            group = add_group(self._found, name, values, "airflow" if self._airflow_files else None)
            for key, variable in group.variables.items():
                variable.description = self._descriptions.get(key, "")

    def _sections(self, file: EnvironmentFile) -> Sections:
        document, to_do = self._documents[file.name], self._found.to_do
        is_airflow = file.name in self._airflow_files
        sections = None if is_airflow else find_sections(document, self._known, self._is_nested, to_do)
        if sections and not self._has_other_sections(file, sections):
            # With no environment's section, `[default]` in prod.toml is for prod.
            if not sections.environments and file.environment:
                return Sections([], {file.environment: _joined([*sections.below, *sections.above])}, [])
            return sections
        layer = flatten(document.items, to_do, self._is_nested)
        return Sections([], {file.environment: layer}, []) if file.environment else Sections([layer], {}, [])

    def _has_other_sections(self, file: EnvironmentFile, sections: Sections) -> bool:
        """Return whether one environment's file has sections for something else, such as `default` and `replica`."""
        is_for_one = is_section_name(file.environment or "", self._known)
        names = sections.environments
        return is_for_one and bool(names) and not any(is_section_name(name, self._known) for name in names)

    def _environments(self, files: list[Sections]) -> list[str]:
        """Return the environments to import: the one of `--env`, or else all that the source names."""
        named = list({name.casefold(): name for file in reversed(files) for name in file.environments}.values())
        only = self._options.environment
        if only and named and only.casefold() not in ("default", *map(str.casefold, named)):
            message = f'The source has values for {", ".join(sorted(named))}, and none for "{only}".'
            hint = "Leave out --env to import them all, or use --env default for the shared values. --map renames one."
            raise Refusal(Problem("no-environment", message, hint))
        return [only] if only else sorted(named) or ["Default"]

    def _layers(self, files: list[Sections], environment: str) -> list[Layer]:
        """Return an environment's layers, from the lowest. A later file wins over an earlier one, as in Dynaconf."""
        layers: list[Layer] = []
        owners: list[Layer] = []
        for file in files:
            self._budget.spend(len(file.environments))
            own = [layer for name, layer in file.environments.items() if name.casefold() == environment.casefold()]
            if own and any(file.below):
                *below, last = spelled_alike([*file.below, *own])
                self._found.suspicious += inherited_in_part(below, last, environment)
            owners += own if not any(file.below) else ()
            layers += [*file.below, *own, *file.above]
        _refuse_conflicts(owners, environment)
        return spelled_alike([layer for layer in layers if layer])


def _joined(layers: list[Layer]) -> Layer:
    return {keys: item for layer in layers for keys, item in layer.items()}


def _refuse_conflicts(layers: list[Layer], environment: str) -> None:
    """Refuse two files for one environment that disagree, since nothing says which of them wins."""
    first: Layer = {}
    for layer in layers:
        for keys, item in layer.items():
            if (other := first.setdefault(keys, item)).data != item.data and "secrets" not in Path(item.file).name:
                message = f"This file and {other.file} give {'.'.join(keys)} different values in {environment}."
                raise Refusal(
                    Problem("name-clash", message, "Import each with its own --env or --group.", item.file, item.line)
                )
