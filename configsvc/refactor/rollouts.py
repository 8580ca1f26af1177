"""Follow a refactoring's new names in rollouts. Their values stay where they are, since each has its own schedule."""

from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.positions import Keys
from configsvc.model.problems import Problem, Refusal
from configsvc.model.renames import Declared
from configsvc.refactor.edits import Documents
from configsvc.refactor.spelling import respell, spelling
from configsvc.refactor.targets import Targets, shown
from configsvc.refactor.written import Written, read_rollout_values
from configsvc.workspace.draft import Draft


def rewrite_rollouts(targets: Targets, documents: Documents) -> None:
    """Plan the edits of the rollouts' keys, templates and expressions."""
    first: dict[tuple[str, Declared], Written] = {}
    for value in read_rollout_values(targets, documents):
        new, edits = targets.renames.variable(value.variable), documents.edits[value.file]
        if (other := first.setdefault((value.file, new), value)) is value:
            respell(value, targets, targets.new_scope(new.schema, value.job), documents[value.file], edits, value.keys)
            name = spelling(value.keys[-1], value.variable.key, new.key, targets.new_scope("", value.job))
            if name != value.keys[-1]:
                edits.names[value.keys] = name
        elif other.meaning == value.meaning:
            edits.cut.append(value.keys)
            if comments := documents[value.file].comments(value.keys):
                edits.comments["set", edits.names.get(other.keys, other.keys[-1])] += comments
        else:
            message = f"This rollout gives different values to {shown(other.variable)} and {shown(value.variable)}."
            hint = "Finish or cancel it first."
            raise Refusal(Problem("cannot-merge-variables", message, hint, value.file, value.definition.origin.line))


def rename_in_rollouts(draft: Draft, snapshot: Snapshot, kind: str, old: str, new: str) -> None:
    """Rename a `job` or a `customer` where a rollout says whom it is for."""

    def renamed(keys: Keys, text: str) -> str:
        return new if text == old and keys in ((kind,), ("stages", f"{kind}s")) else text

    for environment in snapshot.environment_names.values():
        for rollout in snapshot.rollouts(environment).values():
            with draft.edit(rollout.file) as document:
                document.rewrite(renamed)
