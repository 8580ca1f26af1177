"""Map an OpenID provider's groups to roles and scopes in a project.

A combination of groups never allows anything that none of them allows alone.
"""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from configsvc.model.access import ADMIN, Grant

_Name = Annotated[str, Field(min_length=1)]


class GroupRights(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    group: _Name
    project: str = Field("default", pattern=r"^\w[\w.-]{0,99}$")
    roles: tuple[Literal["viewer", "editor", "approver", "admin"], ...] = Field(min_length=1)
    environments: tuple[_Name, ...] = ()
    jobs: tuple[_Name, ...] = ()
    customers: tuple[_Name, ...] = ()

    @property
    def grant(self) -> Grant:
        return Grant(self.roles, self.environments, self.jobs, self.customers)

    @model_validator(mode="after")
    def _admins_have_no_scope(self) -> Self:
        if ADMIN in self.roles and self.grant.is_scoped:
            raise ValueError("an admin may do everything, so its group cannot have a scope")
        return self


def grant_for(mapping: Iterable[GroupRights], project: str, groups: Collection[str]) -> Grant | None:
    """Return the grant for these groups, or None if none of them has access to the project.

    A grant has one scope, that of the first matching entry. Other entries add their roles if they cover that scope.
    """
    grants = [entry.grant for entry in mapping if entry.project == project and entry.group in groups]
    if not grants:
        return None
    if any(ADMIN in grant.roles for grant in grants):
        return Grant((ADMIN,))
    roles = (role for grant in grants if _covers(grant, grants[0]) for role in grant.roles)
    return grants[0]._replace(roles=tuple(dict.fromkeys(roles)))


def _covers(wide: Grant, narrow: Grant) -> bool:
    return all(
        not outer or (inner and set(inner) <= set(outer)) for outer, inner in zip(wide[1:], narrow[1:], strict=True)
    )
