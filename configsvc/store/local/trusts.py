"""Add, list and remove a project's trusts. Only an admin may do so."""

from collections.abc import Callable
from datetime import datetime

from configsvc.db.access import Access
from configsvc.db.trusts import delete_trust, insert_trust, read_trusts
from configsvc.model.access import AuditEntry, Caller, Grant
from configsvc.model.problems import Problem, Refusal, unknown
from configsvc.model.trusts import MAX_TRUSTS, Accepted, Trust, bad_trust, check_name
from configsvc.store import wire
from configsvc.store.local.permissions import ADMINISTER, require


class ProjectTrusts:
    def __init__(
        self,
        access: Access,
        project: str,
        caller: Caller,
        clock: Callable[[], datetime],
        with_declared_names: Callable[[Grant], Grant],
    ) -> None:
        self._access = access
        self._project = project
        self._caller = caller
        self._clock = clock
        self._with_declared_names = with_declared_names

    def add(self, name: str, accepted: Accepted, grant: Grant, author: str) -> Trust:
        from configsvc.store.local.trust_checks import check_grant, checked  # It loads joserfc.

        require(self._caller, ADMINISTER)
        check_name(name)
        check_grant(grant)
        accepted, grant = checked(accepted), self._with_declared_names(grant)
        trust = Trust(name, accepted, grant, self._clock(), self._caller.name or author)
        audited = ("name", "issuer", "audience", "claims", *Grant._fields)
        detail = {key: value for key, value in wire.to_json(trust).items() if value and key in audited}
        with self._access.changing(AuditEntry(trust.created, trust.creator, "trust-add", detail=detail)) as connection:
            others = read_trusts(connection, self._project)
            if any(other.name == name for other in others):
                hint = "Choose another name, or remove that one first."
                raise Refusal(Problem("exists", f"There is a trust called {name} already.", hint))
            if same := next((other for other in others if _is_same(other.accepted, accepted)), None):
                hint = "A workload gets only one trust's rights. Remove that one, or use another audience."
                raise Refusal(Problem("exists", f"The trust {same.name} accepts the same JWTs already.", hint))
            if len(others) >= MAX_TRUSTS:
                raise bad_trust(f"A project can have up to {MAX_TRUSTS} trusts.", "Remove one first.")
            insert_trust(connection, self._project, trust)
        return trust

    def all(self) -> list[Trust]:
        require(self._caller, ADMINISTER)
        return self._access.state().trusts

    def remove(self, name: str, author: str) -> None:
        names = [trust.name for trust in self.all()]
        check_name(name)
        if name not in names:
            raise Refusal(unknown("trust", name, names))
        entry = AuditEntry(self._clock(), self._caller.name or author, "trust-remove", detail={"name": name})
        with self._access.changing(entry) as connection:
            delete_trust(connection, self._project, name)


def _is_same(one: Accepted, other: Accepted) -> bool:
    return one.has_issuer(other.issuer) and one._replace(issuer=other.issuer) == other
