"""Groups and jobs from their items. A job's build uses the job's own copy of each value, so every copy is passed on."""

from collections import defaultdict
from hashlib import sha256

from configsvc.formats.talend_reading import PASSWORDS, Read, as_read, date_format, our_type
from configsvc.formats.talend_values import is_ciphertext
from configsvc.importers.found import Found, FoundGroup, FoundJob, FoundOverride, FoundValue, FoundVariable
from configsvc.importers.talend import implicit_load
from configsvc.importers.talend.connections import add_connection
from configsvc.importers.talend.items import Entry, Item
from configsvc.importers.talend.values import as_built, is_encrypted
from configsvc.model.definitions import Reading
from configsvc.model.passwords import may_be_secret
from configsvc.model.problems import Problem


class Estate:
    """Groups are added before the connections and jobs that name them."""

    def __init__(self, found: Found) -> None:
        self._found = found
        self._groups = defaultdict[str, dict[str, FoundGroup]](dict)
        """By id, then by project."""
        self._missing: set[str] = set()
        self._doubts: set[tuple[str, str, str]] = set()

    def add_group(self, name: str, item: Item) -> None:
        variables = {key: self._variable(item, key, entry) for key, entry in _declared(item).items()}
        if not variables:
            self._found.left_out.append(Problem("empty", f'The group "{name}" has no variables.', file=item.file))
            return
        group = self._found.groups[name] = FoundGroup(name, variables, item.description, item.content.default)
        if item.id:
            self._groups[item.id][item.project.label] = group
        else:
            message = f'The group "{name}" has no .properties, which tell its default environment and link its jobs.'
            hint = f"{item.content.default} is taken as the default. Restore the file, and import again."
            self._found.to_do.append(Problem("item-undescribed", message, hint, item.file))

    def add_connection(self, item: Item) -> None:
        add_connection(item, self._group(item.content.settings.get("ContextId", ""), item), self._found)

    def add_job(self, name: str, item: Item) -> None:
        job = self._found.jobs[name] = FoundJob(
            name, description=item.description, default_environment=item.content.default
        )
        variables = {}
        for key, entry in _declared(item).items():
            variable = variables[key] = self._variable(item, key, entry)
            if group := self._owner(name, item, variable, entry):
                job.uses.setdefault(group.name, []).append(key)
                self._found.overrides += (
                    FoundOverride(environment, group.name, key, value, name)
                    for environment, value in variable.values.items()
                )
            else:
                job.variables[key] = variable
        job.loads = implicit_load.loads(name, item, lambda key: _constant(variables.get(key)), self._found)

    def _group(self, group_id: str, user: Item) -> FoundGroup | None:
        """Of the user's own project, else of one that it refers to."""
        groups = self._groups.get(group_id, {})
        return groups.get(user.project.label) or next(iter(groups.values()), None)

    def _owner(self, job: str, item: Item, copy: FoundVariable, entry: Entry) -> FoundGroup | None:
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
        fate = "has it with another type" if original else "no longer has it"
        message = f'The job "{job}" has {copy.name} from the group "{group.name}", which {fate}.'
        hint = "It comes in as the job's own variable."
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
        # Of two patterns, each could misread the other's dates.
        spelling = formats.pop() if len(formats) == 1 else None
        return FoundVariable(name, kind, comment.strip(), secret, format=spelling, values=values)

    def _value(self, name: str, talend_type: str, entry: Entry, environment: str) -> FoundValue:
        built = Read(entry.text) if entry.is_built else as_built(entry.text)
        is_password = entry.type in PASSWORDS or (entry.is_built and not entry.type and may_be_secret(name, entry.text))
        if is_encrypted(built.text or "", is_password, entry.is_built):
            text = built.text or ""
            # Only an item's old form has no salt. A build encrypts anew, in another form.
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
        read = as_read(talend_type, built.text or "")
        # Said once, not for every job's copy.
        if (doubt := read.doubt or built.doubt) and (name, entry.text, doubt) not in self._doubts:
            self._doubts.add((name, entry.text, doubt))
            hint = "It comes in as the job gets it. Correct it if that is not meant."
            self._found.suspicious.append(Problem("odd-value", doubt, hint, entry.file, entry.line, environment, name))
        return FoundValue(Reading(read.text), file=entry.file, line=entry.line)


def _declared(item: Item) -> dict[str, Entry]:
    """Types are stated in each environment, but a job is compiled with those of its default one."""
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
