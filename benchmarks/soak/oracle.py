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
INCREMENTAL_JOB, ROLLED_JOB = "incremental", "rolled"
_IN = f"environments/{ENVIRONMENT}"

SLOTS = {
    "db": f"{_IN}/db.yaml",
    "pair": f"{_IN}/source.yaml",
    "schema": "schemas/mail.yaml",
    "job": f"{_IN}/jobs/load.yaml",
    "customer": f"{_IN}/customers/acme.yaml",
    "elsewhere": "environments/Test/source.yaml",
    "guest": "environments/Test/target.yaml",
}
"""The document whose first line counts each slot's edits."""

State = Mapping[str, int]


_MIXES = (("db",), ("source", "target"), ("mail",), ("db", "mail"), ("mail", "source", "target"), ())
_BATCHES = {f"batch{n}": n for n in range(80)}
_TENANTS = {f"tenant{n}": n for n in range(25)}
_USES = {"load": ("db", "mail"), "copy": ("source", "target"), "notify": ("mail",)} | {
    job: (*_MIXES[n % len(_MIXES)], "place") for job, n in _BATCHES.items()
}


class Selection(NamedTuple):
    job: str
    customer: str | None = None

    @property
    def has_secrets(self) -> bool:
        return "db" in _USES[self.job]


SELECTIONS = (Selection("load"), Selection("load", "acme"), Selection("copy"), Selection("notify"))
MANY = tuple(Selection(job, customer) for job in _BATCHES for customer in _TENANTS)
"""Each has a context of its own, made of the groups that the slots edit."""
GUEST = Selection("batch1", "guest")
"""Its customer exists only after an odd number of edits of the slot `guest`."""
NO_SUCH_CUSTOMER = {"refused": "unknown-customer"}
"""Stands for the values of `GUEST` while it does not exist."""

_FIXED = {
    "schemas/db.yaml": """variables:
  host: {default: localhost}
  database: {default: main}
  batch: {type: int, default: 0}
  user: {secret: true, required: false}
  password: {secret: true, required: false}
  url: {default: {template: "pg://${host}/${database}"}}
""",
    f"schemas/jobs/{INCREMENTAL_JOB}.yaml": "variables: {trail: {state: true, required: false}}\n",
    f"schemas/jobs/{ROLLED_JOB}.yaml": "uses: [rolled]\n",
    "schemas/rolled.yaml": "variables: {number: {type: int, default: 0}, held: {type: bool, default: false}}\n",
    "schemas/source.yaml": "variables: {reads: {type: int, default: 0}}\n",
    "schemas/target.yaml": "variables: {writes: {type: int, default: 0}}\n",
    "schemas/place.yaml": """variables:
  shard: {type: int, default: 0}
  region: {default: home}
  queue: {default: {template: "${region}-${shard}"}}
  folder: {default: {template: "/data/${run.customer}/${run.job}"}}
""",
    **{f"schemas/jobs/{job}.yaml": f"uses: [{', '.join(groups)}]\n" for job, groups in _USES.items()},
    **{f"{_IN}/jobs/{job}.yaml": f"shard: {n}\n" for job, n in _BATCHES.items() if n % 5},
    **{
        f"{_IN}/customers/{customer}.yaml": f"place.region: r{n}\n" if n % 2 else f"db.database: d{n}\n"
        for customer, n in _TENANTS.items()
    },
}


def first_documents() -> dict[str, str]:
    return _FIXED | {path: text for slot in SLOTS for path, text in documents(slot, 0).items() if text}


def documents(slot: str, n: int) -> dict[str, str | None]:
    """Return a slot's documents after its nth edit. Slots add and remove files, a variable and a customer."""
    vault, extra = VAULT_PATHS[n % 2], ", extra: {default: here}" if n % 3 == 1 else ""
    own = {
        "db": f"host: db{n}\nuser: {{vault: {vault}#user}}\npassword: {{vault: {vault}#password}}",
        "pair": f"reads: {n}",
        "schema": f"variables: {{retries: {{type: int, default: {n}}}{extra}}}",
        "job": f"batch: {n}",
        "customer": f"db.database: acme{n}",
        "elsewhere": f"reads: {-n}",
        "guest": f"writes: {-n}",
    }
    others: dict[str, dict[str, str | None]] = {
        "pair": {f"{_IN}/target.yaml": f"writes: {n}\n"},
        "job": {f"{_IN}/customers/acme/load.yaml": f"batch: {-n}\n" if n % 2 else None},
        "guest": {f"{_IN}/customers/guest.yaml": f"place.region: guest{n}\n" if n % 2 else None},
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
    if selection == GUEST and not state["guest"] % 2:
        return NO_SUCH_CUSTOMER
    job, customer = selection
    host, database, batch, region = f"db{state['db']}", "main", state["job"] if job == "load" else 0, "home"
    if customer == "acme":
        database, batch = f"acme{state['customer']}", -batch if batch % 2 else batch
    elif customer == "guest":
        region = f"guest{state['guest']}"
    elif customer:
        n = _TENANTS[customer]
        database, region = (database, f"r{n}") if n % 2 else (f"d{n}", region)
    shard = _BATCHES[job] if _BATCHES.get(job, 0) % 5 else 0
    db = {"host": host, "database": database, "batch": batch, "url": f"pg://{host}/{database}"}
    groups = {
        "db": db | secret(VAULT_PATHS[state["db"] % 2], version),
        "source": {"reads": state["pair"]},
        "target": {"writes": state["pair"]},
        "mail": {"retries": state["schema"]} | ({"extra": "here"} if state["schema"] % 3 == 1 else {}),
        "place": {"shard": shard, "region": region, "queue": f"{region}-{shard}", "folder": f"/data/{customer}/{job}"},
    }
    return {name: value for group in _USES[job] for name, value in groups[group].items()}
