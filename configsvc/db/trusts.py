"""Read and write a project's trusts, in the caller's transaction."""

import json

from sqlalchemy import Connection, delete, insert, select

from configsvc.db.tables import trusts
from configsvc.model.access import Grant
from configsvc.model.trusts import Accepted, Trust


def read_trusts(connection: Connection, project: str) -> list[Trust]:
    """Return the project's trusts, the oldest first."""
    found = []
    for row in connection.execute(select(trusts).filter_by(project=project).order_by(trusts.c.created)):
        grant = Grant(*map(tuple, json.loads(row.rights)))
        found.append(Trust(row.name, Accepted(**json.loads(row.accepted)), grant, row.created, row.creator))
    return found


def insert_trust(connection: Connection, project: str, trust: Trust) -> None:
    row = {"project": project, "name": trust.name, "created": trust.created, "creator": trust.creator}
    texts = {"accepted": json.dumps(trust.accepted._asdict()), "rights": json.dumps(trust.grant)}
    connection.execute(insert(trusts), row | texts)


def delete_trust(connection: Connection, project: str, name: str) -> None:
    connection.execute(delete(trusts).filter_by(project=project, name=name))
