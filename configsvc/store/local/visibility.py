"""The part of a project's documents and history that a scope takes in."""

import json
import re
from collections.abc import Mapping

from configsvc.documents.contents import PARTIAL
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller, Grant
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.revisions import Revision, Tree, content_hash
from configsvc.model.variables import applies
from configsvc.store.local.permissions import beyond_scope, denied, without_names

_NOTE = "# Only the part of the project that a token's scope takes in was pulled here. ctx needs this file.\n# Scope: "


def partial_note(grant: Grant) -> bytes:
    """The document that marks a part, and says which. It is the same for all tokens of one scope."""
    scope = {
        "environments": sorted({name.casefold() for name in grant.environments}),
        "jobs": sorted(set(grant.jobs)),
        "customers": sorted(set(grant.customers)),
    }
    return f"{_NOTE}{json.dumps(scope)}\n".encode()


def scope_in(note: bytes) -> Grant:
    scope = json.loads(note.partition(b"# Scope: ")[2])
    return Grant((), tuple(scope["environments"]), tuple(scope["jobs"]), tuple(scope["customers"]))


def sees(grant: Grant, path: str) -> bool:
    top, *names = path.rpartition(".")[0].split("/")
    job = customer = None
    if top == "environments":
        environment, kind, first, second = [*names, "", "", ""][:4]
        if not grant.covers(environment):
            return False
        job, customer = (first, None) if kind == "jobs" else (second, first) if kind == "customers" else (None, None)
    elif names[:1] == ["jobs"]:
        job = names[-1]
    return not (job and grant.jobs and job not in grant.jobs) and not (
        customer and grant.customers and customer not in grant.customers
    )


def seen_tree(grant: Grant, tree: Tree) -> Tree:
    if not grant.is_scoped:
        return tree
    seen = {path: digest for path, digest in tree.items() if sees(grant, path)}
    return seen | {PARTIAL: content_hash(partial_note(grant))}


def own_changes(
    caller: Caller, head: Mapping[str, bytes], changes: Mapping[str, bytes | None]
) -> dict[str, bytes | None]:
    """What really differs from the head. Refuses a change to anything that the caller cannot see.

    A scoped caller may push from a whole workspace, which then lacks the note: its other documents must be the head's.
    """
    grant = caller.grant
    if changes.get(PARTIAL) is not None and not grant.is_scoped:
        message = "These files are only a part of the project, so a push would delete the rest."
        raise Refusal(
            Problem("partial", message, "Use the token that pulled them, or pull into a new folder.", PARTIAL)
        )
    unseen = {path: content for path, content in changes.items() if path != PARTIAL and not sees(grant, path)}
    is_whole = changes.get(PARTIAL, b"") is None
    # All or none, so that the answer confirms no guess at one document, nor that it exists.
    if unseen != ({path: content for path, content in head.items() if not sees(grant, path)} if is_whole else {}):
        hint = "Outside its scope, the files must be as published. After `ctx pull`, a push sends only its own part."
        raise denied("may not change documents outside its scope", hint, caller)
    return {path: content for path, content in changes.items() if path != PARTIAL and head.get(path) != content}


def require_own_parents(caller: Caller, old: Snapshot, new: Snapshot) -> None:
    """Extending an environment would read its values."""
    for name in filter(caller.grant.covers, new.environment_names.values()):
        before = old.lineage(name)[0] if name.casefold() in old.environment_names else []
        if not all(caller.grant.covers(parent) or parent in before for parent in new.lineage(name)[0]):
            raise beyond_scope(caller)


def require_own_defaults(caller: Caller, old: Snapshot, new: Snapshot) -> None:
    """Also where it changes no value today: a formula could wait for one, or test what another environment holds."""
    others = [name for name in old.environment_names.values() if not caller.grant.covers(name)]
    for schema in old.groups() + old.jobs():
        after = new.job(schema.name) if schema.is_job else new.group(schema.name)
        if after is None or not after.readable or old.documents.read(schema.file) == new.documents.read(after.file):
            continue
        defaults = old.defaults(schema).definitions, new.defaults(after).definitions
        for variable in schema.variables.values():
            was, now = ((d.source, d.fallback) if (d := found.get(variable.key)) else None for found in defaults)
            if was != now and any(applies(variable.environments, name) for name in others):
                raise beyond_scope(caller)


def seen_problems(caller: Caller, problems: list[Problem]) -> list[Problem]:
    """Those within the scope. If all errors are outside it, so is the change."""
    grant = caller.grant
    seen = [
        without_names(grant, problem)
        for problem in problems
        if (problem.environment is None or grant.covers(problem.environment))
        and (problem.file is None or sees(grant, problem.file))
        and _is_own_context(grant, problem.context)
        and not (grant.is_scoped and problem.code == "hidden-override")
    ]
    if errors(problems) and not errors(seen):
        raise beyond_scope(caller)
    return seen


def _is_own_context(grant: Grant, label: str | None) -> bool:
    """A broken rule quotes the values of the job and customer for which it broke."""
    job, customer = (re.search(pattern, label or "") for pattern in (r"^job (.*?)(, |$)", r"(?:^|, )customer (.*)"))
    scopes = (job, grant.jobs), (customer, grant.customers)
    return all(named[1] in scope for named, scope in scopes if named and scope)


def seen_revision(caller: Caller, revision: Revision, touched: set[str]) -> Revision:
    """A message may speak of anything that its revision changed."""
    is_within = bool(touched) and all(map(caller.grant.covers, touched)) and not caller.grant.is_narrow
    if is_within or revision.author == caller.name:
        return revision
    return revision._replace(message="(outside this token's scope)", git_author=None)
