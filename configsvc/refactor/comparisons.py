"""Follow the rename of a job or customer in comparisons such as `run.job == 'load'`."""

from configsvc.documents.expressions import with_parts
from configsvc.documents.name_lookup import Scope
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.positions import Keys
from configsvc.model.definitions import Expression, Name
from configsvc.model.renames import Renames
from configsvc.refactor.edits import Documents
from configsvc.refactor.targets import Targets
from configsvc.refactor.written import read_rollout_values, read_values
from configsvc.review.canonical import compared_strings
from configsvc.workspace.draft import Draft


def rename_in_comparisons(draft: Draft, snapshot: Snapshot, key: str, old: str, new: str) -> None:
    """Replace the name wherever an expression or a rule compares it with `key`, which is a field of `run`."""
    targets, documents = Targets(snapshot, Renames()), Documents(snapshot)

    def rename(source: Expression, scope: Scope, file: str, keys: Keys) -> None:
        uses = (at for at, part in enumerate(source.parts) if part == Name(key))
        strings = (position for at in uses for position in compared_strings(source.parts, at))
        if named := {position for position in strings if str(source.parts[position])[1:-1] == old}:
            documents.edits[file].texts[keys, source.text] = with_parts(
                source.text, scope, lambda at, _, tokens: tokens[0].replace(old, new) if at in named else None
            )

    written = (value for values in read_values(targets, documents).values() for value in values.values())
    for value in (*written, *read_rollout_values(targets, documents)):
        if isinstance(source := value.definition.source, Expression):
            rename(source, targets.old_scope(value.variable.schema, value.job), value.file, (*value.keys, "expr"))
    for label, schema in targets.old.items():
        for rule in snapshot.rules(schema)[0]:
            rename(rule.check, targets.old_scope(label), schema.file, ("rules", "check"))
    for path in list(documents.edits):
        draft.write(path, documents.edited(path).content)
