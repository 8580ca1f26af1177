"""Shell completion and the JSON Schemas."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from configsvc.documents import schema_reader, value_reader
from configsvc.documents import schema_reader as variable_reader
from configsvc.documents.json_schema import KINDS, json_schema
from tests.support.processes import program
from tests.support.shared import ROOT
from tests.support.workspaces import CTX, clean_environ


def in_shell(example, shell, script):
    env = clean_environ({"PATH": f"{Path(CTX).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(example.root)})
    done = subprocess.run([program(shell), "-c", script], cwd=example.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split()[0] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ctx exp", ["export", "explain"]),
        ("ctx export --env pro", ["Production"]),
        ("ctx export --job l", ["load_employees"]),
        ("ctx export --job load_employees --instance w", ["weekly"]),
        ("ctx export --group d", ["dwh_db"]),
        ("ctx export --customer a", ["acme"]),
        ("ctx get hr_db.h", ["hr_db.host"]),
        ("ctx -C / show h", []),
    ],
)
def test_bash_completes(example, typed, offered):
    script = f"""
        eval "$(ctx completion bash)"; COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        _ctx_completion ctx; for word in "${{COMPREPLY[@]}}"; do echo "$word"; done
    """

    assert in_shell(example, "bash", script) == offered


def test_fish_completes(example):
    assert in_shell(example, "fish", "ctx completion fish | source; complete -C 'ctx show hr'") == ["hr_db"]


def test_zsh_takes_the_script(example):
    script = 'autoload -U compinit; compinit -u; eval "$(ctx completion zsh)"; echo $_comps[ctx]'

    assert in_shell(example, "zsh", script) == ["_ctx_completion"]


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


def test_the_schemas_offer_exactly_the_keys_that_ctx_reads():
    job = json_schema("job")["properties"]
    value_keys = {key for kind, options in value_reader.VALUE_KINDS.items() for key in (kind, *options)}

    assert set(job) == set(schema_reader.JOB_KEYS)
    assert set(json_schema("group")["properties"]) == set(schema_reader.GROUP_KEYS)
    assert set(json_schema("environment")["properties"]) == set(schema_reader.ENVIRONMENT_KEYS)
    assert set(job["variables"]["additionalProperties"]["properties"]) == set(variable_reader.OPTIONS)
    assert set(json_schema("values")["additionalProperties"]["properties"]) == value_keys
    assert not jsonschema.Draft7Validator(json_schema("group")).is_valid({"variables": {"a": {"secert": True}}})
