"""Choose the age keys that a run records for a `ctx` inside its job. The job can read the record too.

A key file is recorded by its path. Of keys in CTX_AGE_KEY or a pipe, the record gets only those that some value of the
run's environment is sealed to or, where the documents are not at hand, that its `seal_to` lists.
"""

from collections.abc import Mapping
from pathlib import Path

from configsvc.commands.shared.offline_cache import STALE
from configsvc.commands.shared.stores import Stores, stored
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import Refusal
from configsvc.model.references import AGE_KEY, AGE_KEY_VARIABLES
from configsvc.model.sealed import ids_in, key_ids
from configsvc.providers.deadline import Deadline
from configsvc.providers.sealed import SealedSecrets
from configsvc.providers.secret_store import SecretError
from configsvc.resolve.plan import Plan
from configsvc.workspace.folder import Workspace


def with_needed_keys(environ: Mapping[str, str], stores: Stores, plan: Plan, timeout: float) -> Mapping[str, str]:
    """Return the OS variables to record."""
    secrets = SealedSecrets(environ, Path())
    if not (environ.get(AGE_KEY) or secrets.is_piped):
        return environ
    others = {name: text for name, text in environ.items() if name not in AGE_KEY_VARIABLES}
    if not (ids := _needed_ids(stores, plan)):
        return others
    try:
        read = Deadline(timeout).run_each(secrets.private_keys, [ids])  # A pipe may have no writer.
    except SecretError:
        return environ  # A ctx that needs the key reports what is wrong with it.
    return others | {AGE_KEY: read[ids]} if read else environ


def _needed_ids(stores: Stores, plan: Plan) -> frozenset[str]:
    """Return the ids in the environment's sealed values, or those of its `seal_to` if the documents are unavailable."""
    listed = frozenset(key_ids(plan.seal_to))
    if plan.revision and (stores.is_remote or any(problem.code == STALE for problem in plan.problems)):
        return listed
    try:
        # The run's pinned copy of the files would keep every document that is read here.
        snapshot = stored(stores.store, plan.revision) if plan.revision else Snapshot(Workspace(stores.files().root))
        paths = [snapshot.layout.path(place.stem) for place in snapshot.places(plan.selection.environment)]
        paths += (rollout.file for rollout in snapshot.rollouts(plan.selection.environment).values())
        return frozenset(each for path in paths if path for each in ids_in(snapshot.documents.read(path)))
    except Refusal:
        return listed
