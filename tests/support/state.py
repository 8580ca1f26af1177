"""A project whose job keeps state, and the calls that a runner makes for it."""

import secrets

from configsvc.model.runs import RunReport
from configsvc.model.state import StateChange, StateOwner

JOB = """\
variables:
  until: {type: datetime, state: true, default: 2020-01-01 00:00:00}
  last_id: {type: int, state: true, default: 0, min: 0}
  cursor: {type: json, state: true, required: false}
  label: {default: {template: "after ${last_id}"}}
"""
FILES = {
    "environments/Production.yaml": "",
    "environments/Test.yaml": "",
    "environments/Production/customers/acme.yaml": "",
    "environments/Production/customers/globex.yaml": "",
    "schemas/jobs/load.yaml": JOB,
    "schemas/jobs/plain.yaml": "variables:\n  size: {type: int, default: 5}\n",
}
LOAD = StateOwner("Production", "load")


def success(owner=LOAD, revision=1):
    return RunReport(*owner, (), revision, secrets.token_hex(8), status=0, milliseconds=5)


def save(state, owner=LOAD, revision=1, **values):
    """Save as a run that read its state just now."""
    versions = {row.name: row.version for row in state.read(owner, revision)}
    changes = [StateChange(name, value, versions.get(name, 0)) for name, value in values.items()]
    assert state.save(success(owner, revision), changes, "etl") == []


def current(state, owner=LOAD):
    return {row.name: row.value for row in state.read(owner, None) if not row.is_reset}
