"""Read a person's name, aliases and groups from the claims of an OpenID provider."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeGuard

from configsvc.model.access import PERSON, Person
from configsvc.model.problems import Problem, Refusal, Status
from configsvc.server.settings import Settings

Claims: TypeAlias = Mapping[str, Any]

_ALIASES = ("sub", "email", "preferred_username", "upn", "unique_name", "username", "nickname", "name")
_LONGEST_NAME = 200


def person(settings: Settings, claims: Claims) -> Person:
    # Google and Cognito may write the Boolean as text.
    is_verified = "email" in claims and (claims.get("email_verified") is True or claims.get("email_verified") == "true")
    claim = settings.oidc_name_claim or ("email" if is_verified else "sub")
    name, groups = _find(claims, claim), _find(claims, settings.oidc_groups_claim)
    if not _is_name(name):
        message = f"The provider gave no usable `{claim}`."
        raise Refusal(Problem("unauthenticated", message, "Check CTX_SERVER_OIDC_NAME_CLAIM.", status=Status.DENIED))
    if settings.oidc_groups_claim == "email":
        groups = str(groups).lower() if is_verified else None
    aliases = [name, *(claims.get(key) for key in _ALIASES)]
    if claims.get("given_name") and claims.get("family_name"):  # A directory's `name` is often "Lind, Ana".
        aliases.append(f"{claims['given_name']} {claims['family_name']}")
    return Person(
        PERSON + (name.lower() if claim == "email" else name),
        str(claims["sub"]),
        tuple(dict.fromkeys(filter(_is_name, aliases))),
        tuple(group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)),
    )


def lacks_required(settings: Settings, claims: Claims) -> bool:
    return any(_find(claims, name) is None for name in (settings.oidc_groups_claim, settings.oidc_name_claim or "sub"))


def merged(id_token: Claims, user_info: Claims) -> dict[str, Any]:
    """The ID token wins. A source's `email_verified` speaks only for the address in that same source."""
    claims = {**user_info, **id_token}
    sources = [source for source in (id_token, user_info) if source.get("email") == claims.get("email")]
    return claims | {"email_verified": next((s["email_verified"] for s in sources if "email_verified" in s), None)}


def refuse_overage(settings: Settings, claims: Claims) -> None:
    """Entra ID sends a pointer to Microsoft Graph in place of a list of more than 200 groups."""
    name, elsewhere = settings.oidc_groups_claim, claims.get("_claim_names")
    is_left_out = (isinstance(elsewhere, dict) and name in elsewhere) or (name == "groups" and claims.get("hasgroups"))
    if is_left_out and _find(claims, name) is None:
        message = "You are in too many groups, so the provider left them out of the token (a group overage)."
        hint = (
            "In Entra ID, an admin limits the claim to the groups assigned to the application, "
            "or uses app roles and sets CTX_SERVER_OIDC_GROUPS_CLAIM=roles."
        )
        raise Refusal(Problem("groups-overage", message, hint, status=Status.DENIED))


def no_group(settings: Settings, who: Person) -> Refusal:
    message, hint = f"{who.name} is in no group that may enter this project.", "Ask an admin."
    if not who.groups:
        message += f" The provider sent no groups in the claim `{settings.oidc_groups_claim}`."
        hint = (
            "Ask an admin to check CTX_SERVER_OIDC_GROUPS_CLAIM, and CTX_SERVER_OIDC_SCOPES: Okta needs `groups` there."
        )
    elif any(f"/{entry.group}" in who.groups for entry in settings.oidc_groups):
        hint = "The provider sends groups as paths. Ask an admin to write them as /NAME in CTX_SERVER_OIDC_GROUPS."
    return Refusal(Problem("forbidden", message, hint, status=Status.DENIED))


def _find(claims: Any, name: str) -> Any:
    """A claim's own name may have dots. Otherwise they lead into it, as in Keycloak's `realm_access.roles`."""
    if not isinstance(claims, Mapping):
        return None
    first, dot, rest = name.partition(".")
    return _find(claims.get(first), rest) if dot and name not in claims else claims.get(name)


def _is_name(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()
