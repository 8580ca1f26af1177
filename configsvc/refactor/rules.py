"""Rewrite the rules and connections of schemas, and send them after the variables that they are about."""

from configsvc.documents.schemas import OPTION, Schema
from configsvc.documents.yaml.moving import Movable
from configsvc.documents.yaml.positions import Keys
from configsvc.model.definitions import inputs
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Declared
from configsvc.model.templates import parse_template, with_template_names
from configsvc.model.variables import group_of
from configsvc.refactor.edits import Documents, Edits
from configsvc.refactor.spelling import respelled
from configsvc.refactor.targets import Targets, job_of
from configsvc.refactor.written import meaning_of


def rewrite_rules(targets: Targets, documents: Documents) -> None:
    """Plan the edits. A rule goes to each group that gets one of its subjects, since it applies where any is used."""
    present: set[object] = set()
    arriving: list[tuple[object, str, str]] = []
    for label, schema in targets.old.items():
        job, successor, excerpts = job_of(label), targets.renames.schema(label), list[str]()
        for at, rule in enumerate(targets.snapshot.rules(schema)[0]):
            groups = dict.fromkeys(group_of(targets.new_key(key, job)) for key in rule.subjects) or [successor]
            if targets.home(successor) != label or successor not in groups:
                documents.edits[schema.file].lists["rules"].cut.add(at)
            for group in groups:
                old = rule.check.text
                text = respelled(rule.check, targets, targets.old_scope(label), targets.new_scope(group), schema.file)
                identity = group, meaning_of(rule.check, targets, job), rule.environments
                if targets.home(group) == label:
                    present.add(identity)
                    if text != old:
                        documents.edits[schema.file].texts[("rules", "check"), old] = text
                else:
                    excerpts, edits = excerpts or documents[schema.file].item_excerpts("rules"), Edits()
                    edits.texts[("check",), old] = text
                    arriving.append((identity, group, edits.applied_to(excerpts[at], schema.file)))
    for key, group, excerpt in arriving:
        file = targets.file(group)
        if key in present:
            documents.edits[file].comments["rules",] += Movable.of(excerpt, file).comments()
        else:
            present.add(key)
            documents.edits[file].lists["rules"].added.append(excerpt)


def rewrite_connections(targets: Targets, documents: Documents) -> None:
    """Plan the edits. Raises Refusal if a connection would be split, or a group would have two."""
    owners: dict[str, tuple[Schema, dict[str, str | bool | int]]] = {}
    connections = [(schema, *_new_connection(schema, targets)) for schema in targets.old.values() if schema.connection]
    for schema, group, entries in sorted(connections, key=lambda found: targets.home(found[1]) != found[0].name):
        owner, kept = owners.setdefault(group, (schema, entries))
        if kept != entries:
            message = (
                f"The groups {owner.name} and {schema.name} describe different connections, and {group} can have one."
            )
            raise Refusal(Problem("cannot-move", message, "Make them alike, or remove one first.", schema.file))
        texts: dict[tuple[Keys, str], str] = {
            (_keys(key), str(old)): str(entries[key]) for key, old in schema.connection if entries[key] != old
        }
        if targets.home(group) == schema.name:
            if texts:
                documents.edits[schema.file].texts |= texts
            continue
        documents.edits[schema.file].cut.append(("connection",))
        edits, target = Edits(), documents.edits[targets.file(group)]
        edits.texts = texts
        if owner is schema:
            target.pasted["connection",] = edits.applied_to(
                documents[schema.file].excerpt(("connection",)), schema.file
            )
        else:
            target.comments["connection",] += documents[schema.file].comments(("connection",))


def _keys(entry: str) -> Keys:
    return ("connection", "options", entry.removeprefix(OPTION)) if entry.startswith(OPTION) else ("connection", entry)


def _new_connection(schema: Schema, targets: Targets) -> tuple[str, dict[str, str | bool | int]]:
    """Return the group that gets a connection, and the connection's new entries."""

    def new(name: str) -> Declared:
        return targets.renames.variable(Declared(schema.name, name))

    names = dict.fromkeys(name for _, text in schema.connection for name in inputs(parse_template(str(text), str)))
    groups = {new(name).schema for name in names} or {targets.renames.schema(schema.name)}
    if len(groups) > 1:
        message = f"The connection of {schema.name} needs {', '.join(names)} in one group."
        raise Refusal(Problem("cannot-move", message, "Move them together, or remove the connection.", schema.file))
    return groups.pop(), {
        key: with_template_names(text, lambda name: new(name).name) if isinstance(text, str) else text
        for key, text in schema.connection
    }
