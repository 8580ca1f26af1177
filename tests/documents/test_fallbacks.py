"""A schema's fallback gives an environment what a copy of its values in the environment's own files would."""

import pytest
from hypothesis import given

from configsvc.documents.contents import InMemory
from configsvc.documents.layout import Place
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.editing import Editable
from configsvc.model.problems import errors
from configsvc.resolve.select import select
from configsvc.resolve.validate import validate
from configsvc.review.scope.affected import affected_by_edit
from tests.support.estates import ENVIRONMENTS, estates, every_selection
from tests.support.fallbacks import DB, FILES, JOB, replaced
from tests.support.workspaces import codes, encoded, problems, refused, snapshot, values

ENVIRON = {"DEV_PASSWORD": "dev-pw", "PROD_PASSWORD": "prod-pw"}


def gets(files, environment, *names, **selection):
    found = values(files, environment, environ=ENVIRON, job="load", **selection)
    return [found[name] for name in names]


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        pytest.param("Dev", ["dev-db", "dev-pw", 7, 50], id="no-files"),
        pytest.param("QA", ["qa-db", "dev-pw", 7, 60], id="its-own-files-win"),
        pytest.param("Prod", ["prod-db", "prod-pw", 1, 10], id="excepted"),
    ],
)
def test_an_environment_gets_the_fallback_beneath_its_own_files(environment, expected):
    assert problems(FILES) == []
    assert gets(FILES, environment, "host", "password", "pool", "batch") == expected


@pytest.mark.parametrize("text", ["", "extends: Dev", "fallbacks: false"])
def test_a_later_environment_must_give_its_own_secrets_and_whatever_differs(text):
    found = refused(FILES | {"environments/New.yaml": text}, "New", job="load", environ=ENVIRON)
    assert {(p.code, p.variable) for p in found} == {("missing-value", "db.host"), ("missing-value", "db.password")}


@pytest.mark.parametrize(
    ("label", "schema", "name"),
    [
        ("db", "variables: {host: {default: real}}", "host"),
        ("jobs/load", "uses: [db]", "db.host"),
        ("jobs/load", "variables: {host: {default: real}}", "host"),
    ],
)
def test_an_excepted_environment_may_not_inherit_the_fallback(label, schema, name):
    files = {
        "schemas/db.yaml": "variables: {host: {default: real}}",
        "schemas/jobs/load.yaml": "uses: [db]",
        "environments/QA.yaml": "fallbacks: true",
        "environments/Prod.yaml": "extends: QA",
        "environments/Test.yaml": "extends: QA",
    }
    files[f"schemas/{label}.yaml"] = f"{schema}\nfallback: {{except: [Prod], values: {{{name}: dev-db}}}}"
    own = f"environments/Prod/{label}.yaml"

    for found in (problems(files), refused(files, "Prod", job="load")):
        assert [(p.code, p.environment, p.hint) for p in found] == [
            ("excepted-fallback", "Prod", f"Set {name} in {own}, or remove Prod from `except`.")
        ]
    assert gets(files, "Test", "host") == ["dev-db"]
    files[own] = f"{name}: prod-db"
    assert problems(files) == []
    assert gets(files, "Prod", "host") == ["prod-db"]


def test_a_value_is_left_out_where_its_variable_or_job_does_not_exist():
    files = replaced(DB, "default: 1}", "default: 1, environments: [Dev]}")
    files |= {"schemas/jobs/rare.yaml": "environments: [Dev]\nuses: [db]\nfallback: {values: {host: x}}"}
    assert problems(files) == []
    assert "pool" not in values(files, "QA", job="load", environ=ENVIRON)
    assert Place("QA", job="rare") not in snapshot(files).places("QA")


def test_a_vault_secret_may_be_shared_but_a_distinct_value_may_not():
    assert problems(replaced(DB, "{env: DEV_PASSWORD}", "{vault: secret/dev#password}")) == []
    shared = replaced(DB, "per_environment: true", "distinct: true") | {"environments/QA/db.yaml": ""}
    assert codes(problems(shared)) == ["not-distinct"] * 2


@pytest.mark.parametrize(
    ("path", "old", "new", "code"),
    [
        (DB, "{env: DEV_PASSWORD}", "canary-4711", "secret-literal"),
        (DB, "host: dev-db", "hots: dev-db", "unknown-variable"),
        (DB, "[Prod]", "[Prd]", "unknown-environment"),
        (DB, "except:", "expect:", "unknown-key"),
        (JOB, "batch: 50", "batch: many", "wrong-type"),
        (JOB, "batch: 50", "pool: 2", "duplicate-key"),
    ],
)
def test_a_mistake_is_reported_once_at_its_line_even_if_no_environment_takes_it(path, old, new, code):
    for files in (replaced(path, old, new), {path: replaced(path, old, new)[path]} | {"environments/Prod.yaml": ""}):
        found = [p for p in problems({DB: FILES[DB]} | files) if p.code == code]
        assert [p.file for p in found] == [path]
        assert "canary" not in repr(found)


@pytest.mark.parametrize("text", ["fallback: x", "fallback: {values: [a]}", "fallback: {host: x}", "fallback:"])
def test_a_fallback_of_another_shape_is_refused(text):
    assert errors(problems({"schemas/g.yaml": text, "environments/Dev.yaml": ""}))


def test_editing_a_group_finds_the_job_whose_fallback_it_breaks():
    old = snapshot(FILES)
    new = old.edited(encoded({DB: replaced(DB, "default: 1}", "default: 1, max: 5}")[DB]}))
    assert [p.file for p in affected_by_edit(old, new).problems()] == [JOB]


@pytest.mark.parametrize(
    "edit",
    [
        {"environments/Dev.yaml": b""},
        {DB: FILES[DB].replace("dev-db", "other").encode()},
        {DB: FILES[DB].replace("default: 1}", "default: 1, environments: [QA]}").encode()},
        {"environments/QA/db.yaml": None},
    ],
)
def test_an_edited_snapshot_reuses_nothing_stale(edit):
    old = snapshot(FILES)
    validate(old)
    new = old.edited(edit)
    fresh = Snapshot(InMemory(dict(new.contents)))
    for place in (place for name in ("Dev", "QA") for place in old.places(name)):
        assert new.settings(place) == fresh.settings(place)


def written_out(files):
    """Return the same estate as 0.2.0 would have it, with each fallback copied into the environments' files."""
    result = encoded(files)
    for path in (path for path in files if path.startswith("schemas/")):
        schema = Editable(path, result[path])
        fallback = schema.data.get("fallback") or {"values": {}}
        for name in set(ENVIRONMENTS) - set(fallback.get("except", ())):
            if "fallbacks: true" in files[f"environments/{name}.yaml"]:
                own = Editable(file := f"environments/{name}/{path.removeprefix('schemas/')}", result[file])
                missing = fallback["values"].keys() - own.data.keys()
                own.change({(key,): schema.source(("fallback", "values", key)) for key in missing})
                result[file] = own.content
        schema.remove(("fallback",))
        result[path] = schema.content
    return result


@given(estates())
def test_every_context_is_planned_as_with_copies(files):
    def facts(side, selection):
        return {
            key: (
                [(d.source, d.origin.layer) for d in e.definitions],
                e.problem is not None and e.problem.code != "excepted-fallback",
            )
            for key, e in select(side, selection).entries.items()
        }

    compact, copied = snapshot(files), snapshot(written_out(files))
    for selection in every_selection():
        assert facts(compact, selection) == facts(copied, selection)
