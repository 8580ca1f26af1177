"""Compute a context of the generated estate in Production from its documents. Nothing here imports the product."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import yaml

_IN = "environments/Production"


class Pair(NamedTuple):
    job: str
    customer: str


def groups(files: Mapping[str, str], job: str) -> list[str]:
    return list(_parsed(files[f"schemas/jobs/{job}.yaml"])["uses"])


def overridden_group(files: Mapping[str, str], customer: str) -> str:
    """Return the one group in which the customer has values of its own."""
    return files[f"{_IN}/customers/{customer}.yaml"].partition(".")[0]


def context(files: Mapping[str, str], passwords: Mapping[str, str], pair: Pair) -> dict[str, str]:
    """Return each variable's value as text. `passwords` has the password of each reference."""
    values: dict[str, Any] = {}
    used = groups(files, pair.job)
    for group in used:
        values |= {
            name: own.get("default") for name, own in _parsed(files[f"schemas/{group}.yaml"])["variables"].items()
        }
        values |= _parsed(files[f"{_IN}/{group}.yaml"])
    for path in (path for path in files if path.startswith(f"{_IN}/rollouts/")):
        if _has_reached(rollout := _parsed(files[path]), pair):
            values |= {key.partition(".")[2]: v for key, v in rollout["set"].items() if key.partition(".")[0] in used}
    values |= _parsed(files.get(f"{_IN}/jobs/{pair.job}.yaml", "{}"))
    if overridden_group(files, pair.customer) in used:
        own = _parsed(files[f"{_IN}/customers/{pair.customer}.yaml"])
        values |= {key.partition(".")[2]: value for key, value in own.items()}

    def text(value: Any) -> str:
        match value:
            case {"vault": reference}:
                return passwords[reference.partition("#")[0]]
            case {"sealed": target}:
                return passwords[target]
            case {"template": template}:
                return re.sub(r"\$\{(\w+)}", lambda found: text(values[found[1]]), template)
        return str(value)

    return {name: text(value) for name, value in values.items()}


def _has_reached(rollout: Any, pair: Pair) -> bool:
    begun = (stage for stage in rollout["stages"] if datetime.fromisoformat(str(stage["from"])) <= datetime.now(UTC))
    return any(pair.customer in stage.get("customers", [pair.customer]) for stage in begun)


@cache
def _parsed(text: str) -> Any:
    return yaml.load(text, yaml.CSafeLoader)
