"""Mask a variable on both sides of a comparison if it is secret on either, and warn about plain-text secrets."""

from collections.abc import Collection

from configsvc.documents.rollouts import rollout_at
from configsvc.documents.secret_names import marked_in, secret_changes, unmarked_in, with_aliases
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.value_documents import rollout_values
from configsvc.model.definitions import MASK, Literal
from configsvc.model.diff import Declaration, Diff
from configsvc.model.problems import Problem
from configsvc.model.variables import global_name


def with_combined_secrets(old: Snapshot, new: Snapshot, changed: Collection[str]) -> tuple[Snapshot, Snapshot]:
    """Return both sides, each also treating the other's secrets as secret, even if they were renamed."""
    marked, others = secret_changes(old, new, changed)
    known = marked | marked_in(old, changed) | old.secrets | new.secrets
    names = with_aliases(known, lambda fresh: (other for name in fresh for other in others.get(name, ())))
    # Leave out the variables that both sides already mark, so that the Snapshots need not be parsed again.
    secrets = old.secrets | new.secrets
    secrets |= unmarked_in(old, names - secrets) | unmarked_in(new, names - secrets)
    return old.with_secrets(secrets), new.with_secrets(secrets)


def rotation_warnings(diff: Diff, old: Snapshot, new: Snapshot, changed: Collection[str]) -> list[Problem]:
    """Warn about each variable that becomes a secret after having had a value in the clear."""
    names = with_combined_secrets(old, new, changed)[0].secrets - old.secrets
    keys = {c.variable for c in diff.changes if c.old == MASK and global_name(c.variable, c.job) in names}
    for place, settings, _ in rollout_values(old, *old.environment_names.values()) if names else ():
        literals = (key for key, each in settings.definitions.items() if isinstance(each.source, Literal))
        keys |= {key for key in literals if global_name(key, place.job) in names}
    message = "This becomes a secret, but the history still holds its earlier value."
    hint = "Rotate it: whoever may read the store's documents can read the old one."
    return [Problem("secret-in-history", message, hint, variable=key, warning=True) for key in sorted(keys)]


def dropped_secrets(diff: Diff) -> list[Declaration]:
    """Return the declarations that remove `secret: true` from a variable that still exists."""
    return [item for item in diff.declarations if item.option == "secret" and item.old == "true"]


def exposure_warnings(diff: Diff, new: Snapshot, changed: Collection[str] = ()) -> list[Problem]:
    """Warn about each variable that loses `secret`, or that lost it earlier and now gets a value."""
    given = {global_name(c.variable, c.job) for c in diff.changes if c.new == MASK and not c.via}
    for rollout in filter(None, (rollout_at(new, path) for path in changed)):
        given |= {global_name(key, rollout.place.job) for key in rollout.settings.definitions}
    labels = {name.removeprefix("jobs/").replace(":", ".") for name in unmarked_in(new, given & new.secrets)}
    labels |= {item.name for item in dropped_secrets(diff)}
    message = "This was marked secret, so it stays masked. But a value that is written for it is stored in the clear."
    hint = "Give it `secret: true` and a reference. If the value is not secret, use a new variable name."
    return [Problem("secret-dropped", message, hint, variable=label, warning=True) for label in sorted(labels)]
