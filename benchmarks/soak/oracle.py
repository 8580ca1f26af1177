"""Compute the edited documents and the contexts that they must produce. Nothing here imports the product.

A state is how often each slot was edited. An edit adds one, so one that is lost or repeated shows in every later value.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

SECRET = "soak-5ecre7"
"""Every secret starts with it."""
VAULT_PATHS = ("secret/soak/0", "secret/soak/1")
ENVIRONMENT = "Production"
_IN = f"environments/{ENVIRONMENT}"

SLOTS = {
    "db": f"{_IN}/db.yaml",
    "pair": f"{_IN}/source.yaml",
    "schema": "schemas/mail.yaml",
    "job": f"{_IN}/jobs/load.yaml",
    "customer": f"{_IN}/customers/acme.yaml",
    "elsewhere": "environments/Test/source.yaml",
}
"""The document whose first line counts each slot's edits."""

State = Mapping[str, int]


class Selection(NamedTuple):
    job: str
    customer: str | None = None

    @property
    def has_secrets(self) -> bool:
        return self.job == "load"


SELECTIONS = (Selection("load"), Selection("load", "acme"), Selection("copy"), Selection("notify"))

_FIXED = {
    "schemas/db.yaml": """variables:
  host: {default: localhost}
  database: {default: main}
  batch: {type: int, default: 0}
  user: {secret: true, required: false}
  password: {secret: true, required: false}
  url: {default: {template: "pg://${host}/${database}"}}
""",
    "schemas/source.yaml": "variables: {reads: {type: int, default: 0}}\n",
    "schemas/target.yaml": "variables: {writes: {type: int, default: 0}}\n",
    "schemas/jobs/load.yaml": "uses: [db, mail]\n",
    "schemas/jobs/copy.yaml": "uses: [source, target]\n",
    "schemas/jobs/notify.yaml": "uses: [mail]\n",
}


def first_documents() -> dict[str, str]:
    return _FIXED | {path: text for slot in SLOTS for path, text in documents(slot, 0).items() if text}


def documents(slot: str, n: int) -> dict[str, str | None]:
    """Return a slot's documents after its nth edit. Slots add and remove a file and a variable, and edit two files."""
    vault, extra = VAULT_PATHS[n % 2], ", extra: {default: here}" if n % 3 == 1 else ""
    own = {
        "db": f"host: db{n}\nuser: {{vault: {vault}#user}}\npassword: {{vault: {vault}#password}}",
        "pair": f"reads: {n}",
        "schema": f"variables: {{retries: {{type: int, default: {n}}}{extra}}}",
        "job": f"batch: {n}",
        "customer": f"db.database: acme{n}",
        "elsewhere": f"reads: {-n}",
    }
    others: dict[str, dict[str, str | None]] = {
        "pair": {f"{_IN}/target.yaml": f"writes: {n}\n"},
        "job": {f"{_IN}/customers/acme/load.yaml": f"batch: {-n}\n" if n % 2 else None},
    }
    return {SLOTS[slot]: f"# {n}\n{own[slot]}\n", **others.get(slot, {})}


def edits_in(document: str) -> int:
    return int(document.partition("\n")[0].removeprefix("# "))


def secret(path: str, version: int) -> dict[str, str]:
    return {field: f"{SECRET}-{field}-{path[-1]}-v{version}" for field in ("user", "password")}


def secret_in(values: Mapping[str, Any]) -> tuple[str, int] | None:
    """Return the Vault path and version that are encoded in the password."""
    found = re.fullmatch(rf"{SECRET}-password-([01])-v(\d+)", str(values.get("password")))
    return (VAULT_PATHS[int(found[1])], int(found[2])) if found else None


def context(state: State, selection: Selection, version: int) -> dict[str, Any]:
    """Return the expected context. `version` is that of its Vault secret, if it has one."""
    if selection.job == "copy":
        return {"reads": state["pair"], "writes": state["pair"]}
    mail = {"retries": state["schema"]} | ({"extra": "here"} if state["schema"] % 3 == 1 else {})
    if selection.job == "notify":
        return mail
    host, database = f"db{state['db']}", f"acme{state['customer']}" if selection.customer else "main"
    batch = -state["job"] if selection.customer and state["job"] % 2 else state["job"]
    plain = {"host": host, "database": database, "batch": batch, "url": f"pg://{host}/{database}"}
    return plain | secret(VAULT_PATHS[state["db"] % 2], version) | mail
