"""Check that the sealed values of a file are sealed to exactly the keys in their environment's `seal_to`."""

from collections.abc import Iterator, Mapping

from configsvc.documents.schemas import Environment
from configsvc.model.definitions import Definition, Reference
from configsvc.model.problems import SEALED_TO_OTHER_KEYS, Problem, errors
from configsvc.model.references import SEALED
from configsvc.model.sealed import ids_of, key_ids, list_keys


def sealed_to_other_keys(definitions: Mapping[str, Definition], environment: Environment) -> Iterator[Problem]:
    """Yield a warning for each value that is sealed to another list. In a draft, it becomes an error."""
    if errors(environment.problems):
        return  # The list may be incomplete.
    wanted = key_ids(environment.seal_to)
    for key, (source, origin, _) in definitions.items():
        if isinstance(source, Reference) and source.kind == SEALED.name and (ids := ids_of(source.target)) != wanted:
            message, hint = _explained(ids, wanted, environment.name)
            yield Problem(SEALED_TO_OTHER_KEYS, message, hint, *origin[1:], key, warning=True)


def _explained(ids: tuple[str, ...], wanted: tuple[str, ...], name: str) -> tuple[str, str]:
    reseal = f"`ctx secret reseal --env {name}`"
    if not wanted:
        hint = f"List its public keys there, or run `ctx secret keygen -o FILE --env {name}` and `ctx secret set`."
        return f"This is sealed to {list_keys(ids)}, but {name} has no `seal_to`.", hint
    if set(ids).isdisjoint(wanted):
        hint = f"Set it again with `ctx secret set`, or run {reseal} with a key that opens it."
        return f"No key in the `seal_to` of {name} opens this. It is sealed to {list_keys(ids)}.", hint
    missing, extra = sorted({*wanted} - {*ids}), sorted({*ids} - {*wanted})
    faults = [f"{list_keys(missing)} cannot open it"] * bool(missing) + [f"{list_keys(extra)} still can"] * bool(extra)
    detail = ", and ".join(faults) if missing else f"{list_keys(extra)} can open it too"
    return f"This is sealed to other keys than the `seal_to` of {name}: {detail}.", f"Run {reseal}."
