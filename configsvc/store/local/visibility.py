"""Limit a project's documents, problems and history to what a scoped caller may see and change."""

import json
import re
from collections.abc import Callable, Collection, Mapping

from configsvc.documents.contents import PARTIAL
from configsvc.documents.layout import is_rollout
from configsvc.documents.snapshot import Snapshot
from configsvc.model.access import Caller, Grant
from configsvc.model.diff import Diff
from configsvc.model.problems import Problem, Refusal, errors
from configsvc.model.revisions import Revision, Tree, content_hash
from configsvc.model.variables import applies
from configsvc.store.local.permissions import beyond_scope, denied, without_names
from configsvc.store.local.scoped_rollouts import scoped_rollout

_MARKER_HEADER = (
    "# Only the part of the project that a token's scope takes in was pulled here. ctx needs this file.\n# Scope: "
)


def partial_marker(grant: Grant) -> bytes:
    """Return the document that marks a partial workspace and records its scope. It depends only on the scope."""
    scope = {
        "environments": sorted({name.casefold() for name in grant.environments}),
        "jobs": sorted(set(grant.jobs)),
        "customers": sorted(set(grant.customers)),
    }
    return f"{_MARKER_HEADER}{json.dumps(scope)}\n".encode()


def scope_in_marker(marker: bytes) -> Grant:
    """Return the scope that a partial workspace's marker records."""
    scope = json.loads(marker.partition(b"# Scope: ")[2])
    return Grant((), tuple(scope["environments"]), tuple(scope["jobs"]), tuple(scope["customers"]))


def can_see(grant: Grant, path: str) -> bool:
    """Return whether the document at this path is within a scope. For a rollout, `visible_content` may hide more."""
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


def visible_content(grant: Grant, path: str, content: bytes) -> bytes | None:
    """Return a document as a scope sees it, or None if it is hidden."""
    if not can_see(grant, path):
        return None
    return scoped_rollout(grant, path, content) if grant.is_narrow and is_rollout(path) else content


def is_within(grant: Grant, path: str, content: bytes | None) -> bool:
    """Return whether a scope sees all of a document, which it needs in order to change it. None is no document."""
    return can_see(grant, path) if content is None else visible_content(grant, path, content) == content


def visible_tree(
    grant: Grant, tree: Tree, fetch: Callable[[Collection[str]], Mapping[str, bytes]]
) -> tuple[Tree, dict[str, bytes]]:
    """Return the documents within a scope, and by its hash the content of each that is not stored.

    Those are the marker that says that the tree is partial, and the scope's copies of rollouts.
    """
    if not grant.is_scoped:
        return tree, {}
    visible = {path: digest for path, digest in tree.items() if can_see(grant, path)}
    made = {PARTIAL: partial_marker(grant)}
    if rollouts := [path for path in visible if grant.is_narrow and is_rollout(path)]:
        stored = fetch({tree[path] for path in rollouts})
        seen = {path: visible_content(grant, path, stored[visible.pop(path)]) for path in rollouts}
        made |= {path: content for path, content in seen.items() if content is not None}
    hashes = {path: content_hash(content) for path, content in made.items()}
    return visible | hashes, {hashes[path]: content for path, content in made.items()}


def permitted_changes(
    caller: Caller, head: Mapping[str, bytes], changes: Mapping[str, bytes | None]
) -> dict[str, bytes | None]:
    """Return the changes that really differ from the head. Refuse any to a document that the caller cannot see.

    A scoped caller may push from a complete workspace, which has no marker. Its documents outside the scope must then
    equal the head's.
    """
    grant = caller.grant
    if changes.get(PARTIAL) is not None and not grant.is_scoped:
        message = "These files are only a part of the project, so a push would delete the rest."
        raise Refusal(
            Problem("partial", message, "Use the token that pulled them, or pull into a new folder.", PARTIAL)
        )
    hidden = {
        path: content
        for path, content in changes.items()
        if path != PARTIAL and not (is_within(grant, path, content) and is_within(grant, path, head.get(path)))
    }
    is_whole = changes.get(PARTIAL, b"") is None
    # All or none, so that the reply cannot confirm a guess at one document's content or existence.
    if hidden != ({path: old for path, old in head.items() if not is_within(grant, path, old)} if is_whole else {}):
        hint = "Outside its scope, the files must be as published. After `ctx pull`, a push sends only its own part."
        if grant.is_narrow and any(map(is_rollout, hidden)):
            hint += " A rollout that names other jobs or customers is outside the scope."
        raise denied("may not change documents outside its scope", hint, caller)
    return {path: content for path, content in changes.items() if path != PARTIAL and head.get(path) != content}


def require_lineage(caller: Caller, snapshot: Snapshot, environment: str) -> None:
    """Refuse to show an environment's values if it inherits from one outside the scope."""
    if not all(map(caller.grant.covers, snapshot.lineage(environment)[0])):
        raise denied("may not view an environment that this one extends", "Add that one to its scope.", caller)


def require_parents_in_scope(caller: Caller, old: Snapshot, new: Snapshot) -> None:
    """Refuse a new parent environment outside the scope, because extending it would reveal its values."""
    for name in filter(caller.grant.covers, new.environment_names.values()):
        before = old.lineage(name)[0] if name.casefold() in old.environment_names else []
        if not all(caller.grant.covers(parent) or parent in before for parent in new.lineage(name)[0]):
            raise beyond_scope(caller)


def require_defaults_in_scope(caller: Caller, old: Snapshot, new: Snapshot) -> None:
    """Refuse a change to a default or fallback that applies outside the scope, even if no value changes there today.

    A formula could take effect later, or be used to test what another environment holds.
    """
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
        for place in {*old.fallback_places(schema), *new.fallback_places(after)}:
            before, later = (
                {key: (d.source, d.fallback) for key, d in side.fallback_at(place).definitions.items()}
                for side in (old, new)
            )
            if before != later and not caller.grant.covers(place.environment):
                raise beyond_scope(caller)


def visible_problems(caller: Caller, problems: list[Problem], *sides: Snapshot) -> list[Problem]:
    """Return the problems within the scope. If all errors are outside it, refuse the change as beyond the scope.

    `sides` are the whole project before and after the change. Without them, a caller who is limited to certain jobs or
    customers sees no problem that concerns a rollout.
    """
    grant = caller.grant
    hidden = _hidden_rollouts(grant, sides) if grant.is_narrow and problems else set()
    visible = [
        without_names(grant, problem)
        for problem in problems
        if (problem.environment is None or grant.covers(problem.environment))
        and (problem.file is None or can_see(grant, problem.file))
        and _is_context_in_scope(grant, problem.context)
        and not (grant.is_narrow and _concerns_rollouts(problem, hidden))
        and not (grant.is_scoped and problem.code == "hidden-override")
    ]
    if errors(problems) and not errors(visible):
        raise beyond_scope(caller)
    return visible


def without_hidden_rollouts(grant: Grant, diff: Diff, old: Snapshot, new: Snapshot) -> Diff:
    """Leave out of a diff the rollouts that name jobs or customers outside the scope."""
    hidden = _hidden_rollouts(grant, (old, new)) if grant.is_narrow and diff.rollouts else None
    stems = {path.rpartition(".")[0] for path in hidden or ()}
    shown = (each for each in diff.rollouts if f"environments/{each.environment}/rollouts/{each.name}" not in stems)
    return diff._replace(rollouts=tuple(shown))


def _hidden_rollouts(grant: Grant, sides: Collection[Snapshot]) -> set[str] | None:
    """Return the paths of the rollouts that are not wholly within the scope, or None if they are unknown."""
    paths = ((side, path) for side in sides for path in side.contents if is_rollout(path))
    return {path for side, path in paths if not is_within(grant, path, side.contents[path])} if sides else None


def _concerns_rollouts(problem: Problem, paths: set[str] | None) -> bool:
    """Return whether a problem is in one of these rollouts or names one. None stands for all rollouts."""
    text = " ".join(filter(None, [problem.file, problem.message, problem.hint, problem.context]))
    if "rollout" not in text:
        return False
    if paths is None:
        return True
    names = (re.escape(path.rpartition("/")[2].rpartition(".")[0]) for path in paths)
    return any(re.search(rf"(?<!\w){name}(?!\w)", text) for name in names)


def _is_context_in_scope(grant: Grant, label: str | None) -> bool:
    """Return whether a problem's job and customer are within the scope. A failed rule quotes their values."""
    job, customer = (re.search(pattern, label or "") for pattern in (r"^job (.*?)(, |$)", r"(?:^|, )customer (.*)"))
    scopes = (job, grant.jobs), (customer, grant.customers)
    return all(named[1] in scope for named, scope in scopes if named and scope)


def visible_revision(caller: Caller, revision: Revision, touched: set[str]) -> Revision:
    """Hide a revision's message unless all its changes are within the scope, as it may mention any of them."""
    is_within = bool(touched) and all(map(caller.grant.covers, touched)) and not caller.grant.is_narrow
    if is_within or revision.author == caller.name:
        return revision
    return revision._replace(message="(outside this token's scope)", git_author=None)
