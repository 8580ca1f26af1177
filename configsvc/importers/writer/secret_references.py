"""Choose the Vault path or the OS variable that replaces each imported password.

Equal texts, and equal ciphertexts, are one password. It has one reference in each environment that states it, which
every variable and job shares, and so does every environment that falls back on it. A reference that an earlier import
wrote is kept, because someone may have stored the password behind it. One that also serves something outside the
source gets no new uses, since the source's password may have changed, and --overwrite leaves it to the others.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain, count, islice, product
from typing import NamedTuple

from configsvc.documents.layout import Place
from configsvc.documents.value_documents import values_of
from configsvc.documents.yaml.writer import Plain
from configsvc.importers.environment_names import is_production
from configsvc.importers.writer.edited_values import EditedValues
from configsvc.importers.writer.file_editor import FileEditor
from configsvc.importers.writer.imported_json import ImportRecord
from configsvc.importers.writer.incoming import Cell, Column, Incoming, Owner
from configsvc.importers.writer.other_uses import OtherUses
from configsvc.importers.writer.secrets import pieces
from configsvc.model.definitions import Reference, references
from configsvc.model.templates import mentioned_names
from configsvc.model.variables import group_of

_LONGEST_NAME = 40
_LONGEST_SCOPE = 15
_CHOSEN = "references"
"""The stem under which the record lists the OS variables and Vault targets that imports chose."""


class PasswordUse(NamedTuple):
    """A variable's use of a password in one place."""

    owner: Owner
    name: str
    """The variable that will contain the reference."""
    place: Place | None
    """None for the variable's default."""
    environment: str | None
    """The environment that has the password in the source."""
    digest: str
    written: Reference | None
    """The reference that the workspace has there."""

    def __repr__(self) -> str:
        return "PasswordUse()"


def password_use(
    owner: Owner, name: str, place: Place | None, cell: Cell, text: str | None, written: Plain
) -> PasswordUse:
    """Describe a use of the password `text` from this cell, or of the cell's ciphertext if `text` is None."""
    if text is None:
        digest = f"encrypted {cell.value.digest or id(cell.value)}"
    else:
        digest = sha256(text.encode(errors="surrogatepass")).hexdigest()
    return PasswordUse(owner, name, place, cell.environment, digest, reference_in(written))


def reference_in(value: Plain) -> Reference | None:
    """Return the reference that a value consists of, if it has one of the forms that an import writes."""
    if not isinstance(value, dict) or len(value) != 1:
        return None
    [(kind, target)] = value.items()
    if kind == "template" and (named := re.fullmatch(r"\$\{env:(\w+)\}", str(target))):
        return Reference("env", named[1])
    return Reference(kind, str(target)) if kind in ("env", "vault") else None


def holders_at(place: Place | None, owner: Owner, column: Column, files: FileEditor) -> list[str]:
    """List the variables that hold the passwords in the template that a place gets, or in the default."""
    places = (place, owner.place(place.environment)) if place else ()
    value = files.value(owner.stem, next((p for p in places if column.key in files.entries(p)), None), column.key)
    if not (isinstance(value, dict) and "template" in value and (schema := files.schema(owner.stem))):
        return []
    names = (name.removeprefix(f"{schema.group}.") for name in mentioned_names(str(value["template"])))
    variables = (schema.variables.get(name) for name in names if name not in owner.columns)
    return [variable.name for variable in variables if variable and variable.secret and not variable.export]


class SecretReferences:
    def __init__(
        self, incoming: Incoming, source: Incoming, files: FileEditor, record: ImportRecord, edited: EditedValues | None
    ) -> None:
        """Prepare to choose. `source` also has the jobs and environments that this import leaves out.

        If `edited` is given, the references that 0.2.0 made for the copies of a password are joined, except there.
        """
        self._edited, self._overwrite = edited, files.overwrite
        self._record = record
        self._prefix = record.vault_prefix and record.vault_prefix.strip("/")
        before = files.before
        layers = [each.settings for each in values_of(before, *before.environment_names.values())]
        schemas = before.groups() + before.jobs()
        self._taken = {
            reference.target
            for settings in chain(map(before.defaults, schemas), map(before.fallback, schemas), layers)
            for definition in settings.definitions.values()
            for reference in references(definition.source)
        }
        self._chosen: dict[tuple[str, str | None, str], Reference] = {}
        """The reference for the new uses of each password."""
        self._copies: set[Reference] = set()
        """Those of the chosen references that 0.2.0 made."""
        self._passwords: dict[Reference, tuple[str, str | None, str]] = {}
        """The password that each existing reference stands for."""
        imported = _all_uses(incoming, files)
        uses = imported if source is incoming else _all_uses(source, files) | imported
        self.other_uses = OtherUses(source, {(use.owner.stem, use.name) for use in uses.values()}, files)
        self._stated_in: dict[str, set[str]] = defaultdict(set)
        for use in uses.values():
            self._stated_in[use.digest].update(filter(None, [use.environment]))
        # If passwords that were one now differ, the reference stays with a use that this import cannot change, or
        # else with the variable that it is named after.
        existing = [(key in imported, use) for key, use in uses.items() if use.written]
        for _, use in sorted(existing, key=lambda item: (item[0], not self._is_named_after(item[1]))):
            self._claim_existing_reference(use)

    def choose(self, use: PasswordUse) -> Reference:
        """Return the reference that a use of a password should have."""
        if use.written and self._claim_existing_reference(use) and not self.joins(use):
            if use.written.kind == "vault" or not self._prefix:
                return use.written
            if path := self._own_path(use):
                return Reference("vault", f"{self._prefix}/{path}")
        password = self._password(use)
        if password not in self._chosen:
            names = self._vault_targets(use) if self._prefix else self._os_variables(use)
            passwords = self._record.passwords
            free = (name for name in names if name not in self._taken and passwords.get(name, use.digest) == use.digest)
            self._taken.add(target := next(free))
            passwords[target] = use.digest
            self._chosen[password] = Reference("vault" if self._prefix else "env", target)
            self._record.add(_CHOSEN, target)
        elif self._chosen[password] in self._copies and self._chosen[password] != use.written:
            self._record.add(_CHOSEN, self._chosen[password].target)
        return self._chosen[password]

    def replaces(self, use: PasswordUse) -> bool:
        """Return whether the workspace has an import's reference here, which is to be joined or moved to Vault."""
        if self.joins(use):
            return self._claim_existing_reference(use)
        return bool(self._prefix) and self.has_imported_os_variable(use)

    def has_imported_os_variable(self, use: PasswordUse) -> bool:
        """Return whether the workspace has an OS variable here that an import chose for this password."""
        if not (use.written and use.written.kind == "env" and self._claim_existing_reference(use)):
            return False
        return self._record.had(_CHOSEN, use.written.target) or bool(self._own_path(use))

    def joins(self, use: PasswordUse) -> bool:
        """Return whether 0.2.0 chose this reference, and it is to be joined with the password's others."""
        return self._edited is not None and not self._is_edited(use) and bool(self._own_path(use))

    def _is_edited(self, use: PasswordUse) -> bool:
        return self._edited is not None and self._edited.covers(use.owner, use.place)

    def stays_apart(self, use: PasswordUse) -> bool:
        """Return whether an edit keeps a reference that 0.2.0 chose from being joined."""
        return self._is_edited(use) and bool(self._own_path(use))

    def has_own_reference(self, use: PasswordUse, reference: Reference) -> bool:
        """Return whether an environment that falls back on a password has a reference of its own for it."""
        return not self._starts_with(reference, [self._scope(use), use.environment])

    def _password(self, use: PasswordUse) -> tuple[str, str | None, str]:
        """Return a key that is equal for the uses that share a reference. Two customers never do."""
        return self._scope(use), use.place.customer if use.place else None, use.digest

    def _scope(self, use: PasswordUse) -> str:
        """Return what a reference starts with, so that a shell or a policy for one environment cannot serve another.

        A password that more than two environments state has just two references: production's, and the others'.
        """
        if use.environment is None:
            return "schemas"
        stated, in_production = self._stated_in[use.digest], is_production(use.environment)
        if len(stated) <= 2 or sum(is_production(name) == in_production for name in stated) <= 1:
            return use.environment
        return "shared_prod" if in_production else "shared"

    def _claim_existing_reference(self, use: PasswordUse) -> bool:
        """Reserve the existing reference for this password, unless it is another's or no import would write it."""
        scopes = [self._scope(use), use.environment]
        is_shared = self._starts_with(use.written, scopes)
        if not use.written or not (is_shared or self._starts_with(use.written, [use.place and use.place.environment])):
            return False
        password, serves_others = self._password(use), use.written in self.other_uses.imported
        if (serves_others and self._overwrite) or self._passwords.setdefault(use.written, password) != password:
            return False
        if self.joins(use):
            is_shared = self._starts_with(use.written, [self._scope(use)])
        is_free = is_shared and not serves_others and not self._is_edited(use)
        if is_free and password not in self._chosen and (use.written.kind == "vault") == bool(self._prefix):
            self._chosen[password] = use.written
            if self._own_path(use):
                self._copies.add(use.written)
        return True

    def _starts_with(self, reference: Reference | None, scopes: list[str | None]) -> bool:
        names = [name for scope in scopes if scope for name in self._names_of(scope)]
        if reference and reference.kind == "env":
            return reference.target.startswith(tuple(_os_name(f"{name}_")[:_LONGEST_SCOPE] for name in names))
        return bool(reference and reference.target.startswith(tuple(f"{self._prefix}/{name}/" for name in names)))

    def _names_of(self, environment: str) -> list[str]:
        """List an environment's name, followed by those that it had before it was renamed."""
        return [environment, *self._record.former_names.get(environment, ())]

    def _is_named_after(self, use: PasswordUse) -> bool:
        names = [next(self._vault_targets(use)), *islice(self._os_variables(use), 3)]
        return use.written is not None and use.written.target in names

    def _vault_targets(self, use: PasswordUse) -> Iterator[str]:
        target = f"{self._prefix}/{self._scope(use)}/{_path(use)}"
        return chain([target], (f"{target}_{number}" for number in count(2)))

    def _os_variables(self, use: PasswordUse) -> Iterator[str]:
        """Yield names in order of preference. A name that is cut short ends in a hash of what it is named after."""
        scope, name = _os_name(f"{self._scope(use)}_"), _os_name(f"_{use.name}")
        selectors = filter(None, (use.place.customer, use.place.job, use.place.instance) if use.place else ())
        owner = _os_name("_" + ("_".join(selectors) or use.owner.name))[1:]
        plain = [*([scope + name[1:]] if name.startswith(f"_{owner}_") else []), f"{scope}{owner}{name}"]
        yield from (candidate for candidate in plain if len(candidate) <= _LONGEST_NAME)
        scope = scope[:_LONGEST_SCOPE].removesuffix("_") + "_"
        room = _LONGEST_NAME - len(scope) - len("_FFFF")
        ending = name[-room - 1 :]
        short = scope + (ending.partition("_")[2] or ending[1:])
        for number in count():
            yield f"{short}_{sha256(f'{number} {_path(use)}'.encode()).hexdigest()[:4].upper()}"

    def _own_path(self, use: PasswordUse) -> str | None:
        """Return the Vault path for a reference that 0.2.0 chose, which gave each environment its own."""
        if use.written is None or self._record.had(_CHOSEN, use.written.target):
            return None
        scopes = self._names_of(use.place.environment if use.place else "schemas")
        own = [f"{scope}/{_path(use)}" for scope in scopes]
        source_environments = self._names_of(use.environment or "")
        lent = [
            f"{scope}/{use.owner.name}/from/{source}#{use.name}"
            for scope, source in product(scopes, source_environments)
        ]
        for paths in (own, lent):
            targets = (_os_name(path) if use.written.kind == "env" else f"{self._prefix}/{path}" for path in paths)
            if any(re.fullmatch(rf"{re.escape(target)}(_\d+)?", use.written.target) for target in targets):
                return paths[0]
        return None


def _all_uses(incoming: Incoming, files: FileEditor) -> dict[tuple[object, ...], PasswordUse]:
    """Return every use of a password, under a key that does not depend on what else is imported."""
    uses = (use for owner in incoming.owners for c in owner.columns.values() for use in _uses(owner, c, files))
    return {(use.owner.stem, use.name, use.place, use.digest): use for use in uses}


def _uses(owner: Owner, column: Column, files: FileEditor) -> Iterator[PasswordUse]:
    """Yield a variable's uses of passwords, except in the overrides that repeat the value beneath them."""
    cells: dict[Place | None, Cell] = {None: column.default} if column.default else {}
    cells |= {owner.place(environment): cell for environment, cell in column.values.items()}
    for place, cell in column.overrides.items():
        if (below := column.values.get(place.environment)) is None or below.identity != cell.identity:
            cells[place] = cell
    texts: dict[object, list[str | None]] = {}
    for where, cell in cells.items():
        if cell.identity not in texts:
            parts = (part for part in pieces(cell, column.secret) if part.is_secret and not part.is_name)
            texts[cell.identity] = [None] if cell.value.is_needed else [part.text for part in parts]
        if not (passwords := texts[cell.identity]):
            continue
        name = column.found.name
        names = holders_at(where, owner, column, files) or [name]
        for number, text in enumerate(passwords):
            holder = names[number] if len(names) == len(passwords) else None
            written = holder and files.value(owner.stem, where, f"{group_of(column.key)}.{holder}")
            yield password_use(owner, holder or name, where, cell, text, written)


def _path(use: PasswordUse) -> str:
    """Return a use's Vault path and field, below the environment."""
    owner, place = use.owner, use.place
    is_own = place is None or place.group or owner.is_job
    path = place.stem.split("/", 2)[2] if place else owner.stem.removeprefix("schemas/")
    return f"{path}#{use.name if is_own else f'{owner.name}.{use.name}'}"


def _os_name(text: str) -> str:
    return re.sub(r"[^A-Z0-9]|^(?=[0-9])", "_", text.upper())
