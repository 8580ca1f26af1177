"""A tree's variables. Each is a file of its own in the folder of the run that it is set for, so no write loses another.

A run sees its own and its ancestors', and of those with one name, the last that was written.
"""

import re
import time
from collections.abc import Iterable, Sequence

from configsvc.model import limits
from configsvc.model.data import Data, as_text
from configsvc.model.definitions import Reading
from configsvc.model.problems import BadValue, Problem, Refusal, Status, refuse_errors, unknown
from configsvc.model.types import typed
from configsvc.model.variables import JOB, VARIABLE_NAME, Variable
from configsvc.resolve.passing import Passed
from configsvc.runner.tree import Node, ended, load, passed_from_json, passed_to_json, read_all, write_whole

SCOPES = ("job", "parent", "grandparent", "root")

_PREFIX = "variable-"
_UNMISTAKABLE = 6
"""A secret of this length is not part of other text by chance."""


def stamp() -> int:
    """One clock for all the machine's processes, which never goes back."""
    return time.monotonic_ns()


def visible(node: Node) -> list[Passed]:
    try:
        return [passed_from_json(record) for folder in node.lineage for record in read_all(folder, _PREFIX)]
    except OSError:
        raise ended() from None


def handed_down(node: Node) -> list[Passed]:
    """To a child that starts now."""
    return [*node.passed, *visible(node)]


def get(node: Node, name: str, scope: str) -> Passed:
    """A variable, or else a value of that run's context, or one that was passed to it."""
    node = _in_scope(node, scope)
    own, variables = node.values.get(name), visible(node)
    keys = (own.key, name) if own else (f"{JOB}.{name}", name)
    context = [item for item in node.values.values() if item.key in keys]
    found = context or [item for item in node.passed if item.key in keys]
    found += [item for item in variables if item.key in keys and item.key not in node.locked]
    if not found:
        known = [*node.values, *(item.key.removeprefix(f"{JOB}.") for item in variables)]
        raise Refusal(unknown("variable", name, known, "in this run"))
    return max(reversed(found), key=lambda item: item.stamp)


def put(node: Node, pairs: Sequence[tuple[str, Data]], scope: str, secret: bool) -> None:
    """All or none. What replaces or holds a secret is one too."""
    target, variables = _in_scope(node, scope), visible(node)
    secrets = [*node.secrets, *secret_texts(variables)]
    secret_keys = {item.key for item in (*node.values.values(), *node.passed, *variables) if item.secret}
    problems, items = [], []
    for name, data in pairs:
        own = node.values.get(name) or target.values.get(name)
        key = own.key if own else name if "." in name else f"{JOB}.{name}"
        if problem := _fault(name, data, key in (*node.locked, *target.locked)):
            problems.append(problem)
        is_secret = secret or key in secret_keys or holds_secret(data, secrets)
        items.append(Passed(key, Reading(data), is_secret, is_variable=True))
    refuse_errors(problems)
    try:
        for item in items:
            from hashlib import sha256  # Only `ctx var set` should wait for OpenSSL to load.

            file = target.folder / f"{_PREFIX}{sha256(item.key.encode()).hexdigest()}"
            write_whole(file, passed_to_json(item._replace(stamp=stamp())))
    except FileNotFoundError:
        raise ended() from None


def secret_texts(items: Iterable[Passed]) -> list[str]:
    return [text for item in items if item.secret for text in _texts(item.value.reveal())]


def holds_secret(data: Data, secrets: Iterable[str]) -> bool:
    texts = _texts(data)
    return any(
        secret in text and (len(secret) >= _UNMISTAKABLE or re.search(rf"(?<!\w){re.escape(secret)}(?!\w)", text))
        for secret in secrets
        for text in texts
    )


def _texts(data: Data) -> list[str]:
    """The whole, and each text within a list or an object."""
    if isinstance(data, list | dict):
        inner = [i for i in (data.values() if isinstance(data, dict) else data) if isinstance(i, str | list | dict)]
        return [as_text(data), *(text for item in inner for text in _texts(item))] if data else []
    return [] if data is None or data == "" else [as_text(data)]


def _fault(name: str, data: Data, is_locked: bool) -> Problem | None:
    if not re.fullmatch(VARIABLE_NAME, name) or len(name) > limits.KIB:
        hint = "Use letters, digits, underscores, dots and hyphens."
        return Problem("bad-name", "That is no valid name for a variable.", hint, status=Status.USAGE)
    if is_locked:
        return Problem("locked", "It is locked, so a run cannot change it.", "Use another name.", variable=name)
    try:
        typed(data, Variable(name))
    except BadValue as failure:
        return failure.problem._replace(variable=name)
    return None


def _in_scope(node: Node, scope: str) -> Node:
    if scope not in SCOPES:
        raise Refusal(unknown("scope", scope, SCOPES)._replace(status=Status.USAGE))
    steps = len(node.ancestors) if scope == "root" else SCOPES.index(scope)
    if steps > len(node.ancestors):
        raise Refusal(Problem("no-such-run", f"This run has no {scope}.", "The scope `root` always exists."))
    return load(node.lineage[steps]) if steps else node
