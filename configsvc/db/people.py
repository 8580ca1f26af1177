"""Store the latest identity, groups and rights of each person who has signed in to a project with OpenID Connect."""

import json
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, select, update

from configsvc.db.access import Access, read_grant, renew_stamp
from configsvc.db.tables import people, sign_ins
from configsvc.db.transactions import Transactions
from configsvc.model.access import AuditEntry, Grant, Person

_MAX_ALIASES = 100
_NO_RIGHTS = json.dumps(Grant(())._asdict())


class People:
    def __init__(self, transactions: Transactions, project: str) -> None:
        self._transactions = transactions
        self._project = project
        self._own = people.c.project == project

    def all(self) -> dict[str, Person]:
        with self._transactions.reading() as connection:
            return read_people(connection, self._project)

    def record(self, person: Person, is_entering: bool) -> None:
        """Update the person under every name that they have had. Only someone who enters the project is added."""
        same_subject = self._own & (people.c.subject == person.subject)
        with self._transactions.writing() as connection:
            groups = connection.scalars(select(people.c.groups).where(same_subject | self._named(person.name))).all()
            if any(old != json.dumps(person.groups) for old in groups):
                renew_stamp(connection, self._project)  # Servers cache the rights of `ctx login`.
            earlier = connection.scalars(select(people.c.aliases).where(same_subject | self._named(person.name)))
            # The oldest names are kept, so that nobody can get rid of one by taking many others.
            known = list(dict.fromkeys(alias for aliases in earlier for alias in json.loads(aliases)))[:_MAX_ALIASES]
            facts = {
                "subject": person.subject,
                "aliases": json.dumps(list(dict.fromkeys([*known, *person.aliases]))),
                "groups": json.dumps(person.groups),
                "rights": json.dumps(person.grant._asdict()),
            }
            connection.execute(update(people).where(same_subject).values(facts))
            if is_entering:
                key = {"project": self._project, "name": person.name}
                adding = self._transactions.backend.insert(people).values(key | facts)
                connection.execute(adding.on_conflict_do_update(index_elements=list(key), set_=facts))

    def revoke(self, person: Person, entry: AuditEntry) -> None:
        with Access(self._transactions, self._project).changing(entry) as connection:
            revoke_people(connection, self._project, entry.time, people.c.subject == person.subject)

    def _named(self, name: str) -> ColumnElement[bool]:
        return self._own & (people.c.name == name)


def read_people(connection: Connection, project: str) -> dict[str, Person]:
    """Return the project's people by name."""
    found = {}
    for row in connection.execute(select(people).where(people.c.project == project)):
        aliases, groups = tuple(json.loads(row.aliases)), tuple(json.loads(row.groups))
        found[row.name] = Person(row.name, row.subject, aliases, groups, read_grant(row.rights), row.revoked)
    return found


def revoke_people(connection: Connection, project: str, now: datetime, *conditions: ColumnElement[bool]) -> None:
    """End their sign-ins, and take away their rights until they sign in again."""
    conditions += (people.c.project == project,)
    names = select(people.c.name).where(*conditions)
    connection.execute(delete(sign_ins).where(sign_ins.c.project == project, sign_ins.c.name.in_(names)))
    connection.execute(update(people).where(*conditions).values(groups="[]", rights=_NO_RIGHTS, revoked=now))
