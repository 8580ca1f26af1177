"""`ctx json-schema`."""

import json

import jsonschema
import pytest
import yaml

from configsvc.documents import schema_reader, value_reader
from configsvc.documents import schema_reader as variable_reader
from configsvc.documents.json_schema import KINDS, json_schema
from configsvc.documents.rollouts import ROLLOUT_KEYS, STAGE_KEYS
from tests.support.shared import ROOT


@pytest.mark.parametrize("kind", KINDS)
def test_the_published_schema_is_current(folder, kind):
    published = json.loads((ROOT / f"json-schema/{kind}.json").read_text())

    assert published == folder.ok("json-schema", kind).json, f"Run: ctx json-schema {kind} > json-schema/{kind}.json"
    jsonschema.Draft7Validator.check_schema(published)


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("group", "schemas/*.yaml"),
        ("job", "schemas/jobs/*.yaml"),
        ("environment", "environments/*.yaml"),
        ("values", "environments/*/**/*.yaml"),
    ],
)
def test_the_example_fits_the_schemas(kind, pattern):
    validator = jsonschema.Draft7Validator(json_schema(kind))

    assert {validator.is_valid(yaml.safe_load(file.read_text())) for file in ROOT.glob(pattern)} == {True}


def test_the_schema_of_a_rollout_has_its_keys_and_accepts_one():
    schema = json_schema("rollout")
    validator = jsonschema.Draft7Validator(schema)
    rollout = {"set": {"db.host": "new"}, "stages": [{"from": "2027-01-09T02:00Z", "customers": ["acme"]}]}

    assert set(schema["properties"]) == set(ROLLOUT_KEYS)
    assert set(schema["properties"]["stages"]["anyOf"][1]["properties"]) == set(STAGE_KEYS)
    assert validator.is_valid(rollout)
    assert not validator.is_valid(rollout | {"stages": [{"customers": ["acme"]}]})


def test_the_schemas_offer_exactly_the_keys_that_ctx_reads():
    job = json_schema("job")["properties"]
    value_keys = {key for kind, options in value_reader.value_kinds().items() for key in (kind, *options)}

    assert set(job) == set(schema_reader.JOB_KEYS)
    assert set(json_schema("group")["properties"]) == set(schema_reader.GROUP_KEYS)
    assert set(json_schema("environment")["properties"]) == set(schema_reader.ENVIRONMENT_KEYS)
    assert set(job["variables"]["additionalProperties"]["properties"]) == set(variable_reader.OPTIONS)
    assert set(json_schema("values")["additionalProperties"]["properties"]) == value_keys
    assert not jsonschema.Draft7Validator(json_schema("group")).is_valid({"variables": {"a": {"secert": True}}})
