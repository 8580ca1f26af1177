"""Limit a rollout's document to a scope of certain jobs or customers.

A rollout that can reach none of the scope's runs is hidden. One that can reach them is needed for their values, so if
it also names other jobs or customers, the scope gets a copy without those names, its description and its comments.
"""

from configsvc.documents.rollouts import OUT_OF_SCOPE, STAGE_KEYS
from configsvc.documents.yaml.editing import Editable
from configsvc.documents.yaml.writer import Plain, flow
from configsvc.model.access import Grant
from configsvc.model.problems import Refusal

_HEADER = "# This rollout also names jobs or customers outside the token's scope. This copy cannot be pushed.\n"


def scoped_rollout(grant: Grant, path: str, content: bytes) -> bytes | None:
    """Return a rollout as a scope sees it, or None if it is hidden. The result of a second call is the same."""
    try:
        document = Editable(path, content)
        data = document.data
    except Refusal:
        return content  # Only a draft can be unreadable, and validation refuses it.
    scopes = {"jobs": grant.jobs, "customers": grant.customers}
    if any(_limited(data.get(kind[:-1]), own) != _items(data.get(kind[:-1])) for kind, own in scopes.items()):
        return None
    written = [stage for stage in _items(data.get("stages")) if isinstance(stage, dict)]
    stages = [
        stage | {kind: _limited(stage[kind], own) for kind, own in scopes.items() if stage.get(kind)}
        for stage in written
    ]
    pairs = zip(stages, written, strict=True)
    if all(_items(stage.get(kind)) == _items(old.get(kind)) for stage, old in pairs for kind in scopes):
        return content
    if all({*map(str, _names(stage))} == {OUT_OF_SCOPE} for stage in stages):
        return None
    lines = [f"{key}: {document.source((key,))}" for key in ("job", "instance", "customer", "until") if key in data]
    if isinstance(values := data.get("set"), dict):
        lines += ["set:", *(f"  {flow(name)}: {document.source(('set', name))}" for name in values)]
    lines += ["stages:", *(f"  - {flow({key: stage[key] for key in STAGE_KEYS if key in stage})}" for stage in stages)]
    return (_HEADER + "".join(f"{line}\n" for line in lines)).encode()


def _items(data: Plain) -> list[Plain]:
    return data if isinstance(data, list) else [] if data is None else [data]


def _names(stage: dict[str, Plain]) -> list[Plain]:
    return [*_items(stage.get("jobs")), *_items(stage.get("customers"))]


def _limited(names: Plain, scope: tuple[str, ...]) -> list[Plain]:
    """Replace all the names outside a scope with one placeholder, since an empty list would mean everyone."""
    own = [name for name in _items(names) if not scope or name in scope]
    return own if own == _items(names) else [*own, OUT_OF_SCOPE]
