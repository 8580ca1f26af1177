"""Check `seal_to`: that it can be sealed to, that values are sealed to exactly its keys, and who shares them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from configsvc.documents.schemas import Environment
from configsvc.model.definitions import Definition, is_sealed
from configsvc.model.problems import SEALED_TO_OTHER_KEYS, Problem, Refusal, errors, refuse_errors
from configsvc.model.sealed import ids_of, key_ids, list_keys


def public_keys(environment: Environment) -> tuple[str, ...]:
    """Return an environment's `seal_to`. Refuse if it is empty, or if a key of it may have been misread."""
    refuse_errors(errors(environment.problems))
    if not environment.seal_to:
        raise Refusal(no_seal_to(environment.name)._replace(file=environment.file))
    return environment.seal_to


def no_seal_to(name: str, is_new: bool = False) -> Problem:
    """Return the problem of an environment that has no key. With `is_new`, it has yet to be added."""
    keygen = f"ctx secret keygen --env {name} -o ~/{name}.key"
    commands = f"ctx env add {name} && {keygen}" if is_new else keygen
    message = f"Nothing can be sealed for {name}, since it has no key in `seal_to`."
    return Problem("no-seal-to", message, f"In the workspace, run `{commands}`, and try again.")


def shared_keys(environments: Collection[Environment]) -> Iterator[Problem]:
    """Yield a warning for each key in an environment's `seal_to` that another environment lists too."""
    owners: dict[str, list[Environment]] = defaultdict(list)
    for environment in environments:
        for key in environment.seal_to:
            owners[key].append(environment)
    hint = "Keep such a key for recovery alone, and give it to no runner or server."
    for key, sharing in owners.items():
        for own in sharing if len(sharing) > 1 else ():
            other = next(each.name for each in sharing if each is not own)
            message = f"{other} also lists {list_keys(key_ids([key]))}, so that key opens the secrets of both."
            yield Problem("shared-key", message, hint, own.file, environment=own.name, warning=True)


def sealed_to_other_keys(definitions: Mapping[str, Definition], environment: Environment) -> Iterator[Problem]:
    """Yield a warning for each value that is sealed to another list. In a draft, it becomes an error."""
    if errors(environment.problems):
        return  # The list may be incomplete.
    wanted = key_ids(environment.seal_to)
    for key, (source, origin, _) in definitions.items():
        if is_sealed(source) and (ids := ids_of(source.target)) != wanted:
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
    if missing and extra:
        detail = f"{list_keys(missing)} cannot open it, and {list_keys(extra)} still can"
    else:
        detail = f"{list_keys(missing)} cannot open it" if missing else f"{list_keys(extra)} can open it too"
    return f"This is sealed to other keys than the `seal_to` of {name}: {detail}.", f"Run {reseal}."
