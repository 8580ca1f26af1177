"""JSON Schemas of the documents, for completion in editors. Only `ctx validate` decides whether a file is valid."""

from typing import Any

from configsvc.documents.schema_reader import CONNECTION_KEYS, ITEM_TYPES
from configsvc.documents.schemas import LOAD_FORMATS
from configsvc.model import limits
from configsvc.model.kinds import all_kinds
from configsvc.model.numbers import THOUSANDS
from configsvc.model.types import TYPES

Json = dict[str, Any]

KINDS = ("group", "job", "environment", "values", "rollout")


def json_schema(kind: str) -> Json:
    builders = {"group": _group, "job": _job, "environment": _environment, "values": _values, "rollout": _rollout}
    document = builders[kind]()
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"configsvc {kind} file"}
    return heading | document | {"type": ["object", "null"]}


def _text(description: str) -> Json:
    """Return the schema of a text.

    Editors infer a scalar's type as YAML does, so it also allows numbers and booleans.
    """
    return {"description": description, "type": ["string", "number", "boolean"]}


def _flag(description: str) -> Json:
    return {"description": description, "type": "boolean"}


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False, "required": list(required)}


def _list(description: str, item: Json) -> Json:
    return {"description": description, "anyOf": [{"type": "array", "items": item}, item]}


def _environments() -> Json:
    return _list("It exists only in these environments.", {"type": "string"})


def _value() -> Json:
    """Return the schema of a value. Its keys are only suggestions, since any mapping may be a json variable's data."""
    keys: dict[str, list[str]] = {}
    for kind in all_kinds().values():
        keys[kind.name] = [kind.description]
        for option, description in kind.options.items():
            keys.setdefault(option, []).append(f"With {kind.name}: {description}")
    keys["template"] = ["Text with ${name}, ${group.name} and ${env:NAME}. $$ is a dollar."]
    keys["expr"] = ["A CEL expression over other variables."]
    keys["literal"] = ["Exactly this, whatever it looks like."]
    return {"properties": {key: {"description": " ".join(sentences)} for key, sentences in keys.items()}}


def _variables(description: str, with_state: bool = False) -> Json:
    state = _flag("It has the value that the job's last successful run returned. The default is where it starts.")
    length = {"type": "integer", "minimum": 0}
    variable = _object(
        {
            "type": {"description": "What the value is. The default is string.", "enum": list(TYPES)},
            "items": {"description": "The type of a list's items.", "enum": list(ITEM_TYPES)},
            "default": {"description": "The value where no environment gives one."} | _value(),
            "description": _text("What it is for."),
            "required": _flag("False makes the value optional."),
            "parameter": _flag("It may be given at run time instead of in the files."),
            **({"state": state} if with_state else {}),
            "record": _flag("False keeps its value out of the records of runs."),
            "locked": _flag("Loaded files and --set cannot change it."),
            "export": _flag("False makes it an intermediate that runners do not get."),
            "export_as": _text("The name that jobs get, if it is not the variable's own."),
            "secret": _flag(
                "It must come from a reference, and is masked. A name like a password needs true or false."
            ),
            "per_environment": _flag("It is never inherited from a parent environment."),
            "per_customer": _flag("Every customer states its own value."),
            "distinct": _flag("No two environments share the value. False lets them, and customers, share a secret."),
            "raw": _flag("Its ${...} is meant for Kettle or Hop, so their formats do not escape it."),
            "choices": _list("The values allowed.", _text("A value.")),
            "min": _text("The smallest value allowed."),
            "max": _text("The largest value allowed."),
            "min_length": {"description": "The minimum number of characters or items."} | length,
            "max_length": {"description": "The maximum number of characters or items."} | length,
            "pattern": _text("An RE2 pattern that the whole value must match."),
            "format": _text("The format of its dates in the input, as a strptime pattern."),
            "thousands": {
                "description": "The thousands separator of its numbers in the input.",
                "enum": list(THOUSANDS),
            },
            "environments": _environments(),
        }
    )
    options = variable | {"type": ["object", "null"]}
    return {"description": description, "type": "object", "additionalProperties": options}


def _load() -> Json:
    load = _object(
        {
            "file": _text("Its path on the runner. ${env:NAME} expands."),
            "optional": _flag("True allows the file to be missing."),
            "format": {"description": "By default the extension decides.", "enum": list(LOAD_FORMATS)},
            "separator": _text("The separator between a name and its value."),
            "encoding": _text("Its code page where it is not Unicode, such as windows-1250."),
        },
        "file",
    )
    return _list(
        "Files of values read on the runner, or false.", {"anyOf": [load, {"type": "string"}, {"const": False}]}
    )


def _schema() -> Json:
    rule = {
        "check": _text("A CEL expression that must be true."),
        "message": _text("The error message if it is false."),
        "environments": _environments(),
    }
    fallback = {
        "from": _text("The name that these values had where they were imported from."),
        "except": _list("The environments that get none of these values.", {"type": "string"}),
        "values": {"description": "The values, as in an environment's file.", "type": "object"} | _values(),
    }
    return _object(
        {
            "description": _text("What it is for."),
            "environments": _environments(),
            "variables": _variables("Its variables, by name."),
            "rules": _list("Checks over several variables.", _object(rule, "check")),
            "fallback": {"description": "Values for the environments with `fallbacks: true`."} | _object(fallback),
        }
    )


def _group() -> Json:
    options = {
        "description": "Further settings for the program that uses it, such as Airflow's extras.",
        "type": "object",
        "additionalProperties": _text("A template, a boolean or an integer."),
    }
    connection = _object({key: _text(text) for key, text in CONNECTION_KEYS.items()} | {"options": options})
    about = {"description": "The database or service that it describes. Each value is a template over its variables."}
    return _object(_schema()["properties"] | {"connection": about | connection})


def _job() -> Json:
    use = {
        "group": _text("The group."),
        "prefix": _text("What to put before each of its names."),
        "variables": _list("Only these of its variables.", {"type": "string"}),
    }
    uses = _list("Groups, or group.name for one variable.", {"anyOf": [{"type": "string"}, _object(use, "group")]})
    own = {"uses": uses, "returns": _variables("The results that it reports."), "load": _load()}
    own["variables"] = _variables("Its own variables, by name.", with_state=True)
    own["os_variables"] = _list("OS variables such as PATH that `ctx run` may set for it.", {"type": "string"})
    return _object(_schema()["properties"] | own)


def _environment() -> Json:
    key = {"type": "string", "pattern": "^(age1[a-z0-9]{58}|AGE1[A-Z0-9]{58})$"}
    return _object(
        {
            "description": _text("What it is for."),
            "extends": _text("The environment it inherits from."),
            "fallbacks": _flag("True gives it the schemas' fallback values where its own files have none."),
            "load": _load(),
            "seal_to": _list("The age public keys that its sealed values are encrypted to.", key),
        }
    )


def _rollout() -> Json:
    name = _text("Its name.")
    stage = {
        "from": {"description": "When it begins, with a zone, as in 2027-01-09T02:00Z.", "type": "string"},
        "jobs": _list("The runs of these jobs get the values, and so do their child jobs.", name),
        "customers": _list("The runs for these customers get the values.", name),
        "after_successes": {
            "description": "It also waits until this many runs have succeeded in the stage before it.",
            "type": "integer",
            "minimum": 0,
            "maximum": limits.ROLLOUT_SUCCESSES,
        },
    }
    properties = {
        "description": _text("What it is for."),
        "set": {"description": "The values, by GROUP.VARIABLE.", "type": "object", "minProperties": 1} | _values(),
        "job": _text("The values are overrides for this job."),
        "instance": _text("The values are overrides for this instance of the job."),
        "customer": _text("The values are overrides for this customer."),
        "stages": _list("In order of time. One without jobs or customers reaches everyone.", _object(stage, "from")),
        "until": {"description": "When the old values are back, with a zone.", "type": "string"},
    }
    return _object(properties, "set", "stages")


def _values() -> Json:
    return {"additionalProperties": _value()}
