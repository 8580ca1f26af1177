"""`export_as` is the name that jobs get, and under which they can be given a value."""

import json

import pytest

from configsvc.resolve.plan import Selection
from configsvc.resolve.plan_json import plan_from_json, plan_to_json
from configsvc.resolve.select import select
from configsvc.review.diff.compare import compare
from configsvc.review.scope.overrides import overrides
from tests.support.trees import lines, run
from tests.support.workspaces import codes, one_group, problems, snapshot, values

FILES = {
    "schemas/db.yaml": "variables: {server: {export_as: DB_HOST, default: a}}",
    "schemas/jobs/j.yaml": "uses: [db]\nvariables: {size: {export_as: batch, type: int, default: 1}}",
    "schemas/jobs/k.yaml": "uses: [{group: db, prefix: hr_}]",
    "environments/Dev.yaml": "",
}


def test_jobs_get_the_exported_name():
    assert values(FILES) == {"DB_HOST": "a"}
    assert values(FILES, job="j") == {"DB_HOST": "a", "batch": 1}
    assert values(FILES, job="k") == {"hr_DB_HOST": "a"}
    assert values(FILES, job="j", qualify=True) == {"db.DB_HOST": "a", "job.batch": 1}


@pytest.mark.parametrize("name", ["hr_DB_HOST", "DB_HOST", "db.DB_HOST", "db.server", "server"])
def test_set_takes_every_name(name):
    assert values(FILES, job="k", sets={name: "b"}) == {"hr_DB_HOST": "b"}


@pytest.mark.parametrize("flags", [(), ("--qualify",), ("--qualify", "--upper")])
@pytest.mark.parametrize("format", ["dotenv", "properties", "json"])
def test_an_export_loads_back(folder, format, flags):
    export = "export", "--env", "Dev", "--job", "j"
    text = folder.write(FILES).ok(*export, "--format", format, "--set", "DB_HOST=b", "--set", "batch=2", *flags).out
    file = "saved.env" if format == "dotenv" else f"saved.{format}"
    assert folder.write({file: text}).ok(*export, "--load", file, "--format", "json").json == {
        "DB_HOST": "b",
        "batch": 2,
    }


@pytest.mark.parametrize("flags", [(), ("--qualify",)])
def test_an_export_does_not_differ_from_its_context(folder, flags):
    folder.write(FILES).write({"saved.json": folder.ok("export", "--env", "Dev", "--format", "json", *flags).out})
    assert folder.ok("diff", "Dev", "file:saved.json", "--format", "json").json["changes"] == []


@pytest.mark.parametrize("text", ["DB_HOST: b\nbatch: 2", "server: b\nsize: 2", "db.server: b\njob.size: 2"])
def test_a_jobs_overrides_take_either_name(text):
    files = FILES | {"environments/Dev/jobs/j.yaml": text}
    assert values(files, job="j") == {"DB_HOST": "b", "batch": 2}
    whole = snapshot(files)
    assert [place.job for place, _ in overrides(whole, whole.group("db").variables["server"], "Dev")] == ["j"]


def test_ctx_set_and_get_take_the_exported_name(folder):
    folder.write(FILES).ok("set", "DB_HOST=b", "--env", "Dev")
    assert folder.text("environments/Dev/db.yaml") == "server: b\n"
    assert folder.ok("get", "DB_HOST", "--env", "Dev").out == "b\n"


def test_two_variables_may_swap_names():
    files = one_group("a: {export_as: b, default: A}\nb: {export_as: a, default: B}")
    assert values(files, sets={"a": "x"}) == {"a": "x", "b": "A"}


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"schemas/db.yaml": "variables: {a: {export_as: b, default: x}, b: {default: x}}"}, "name-clash"),
        ({"schemas/db.yaml": "variables: {a: {export_as: batch, default: x}}"}, "name-clash"),
        ({"schemas/db.yaml": "variables: {a: {export_as: two words, default: x}}"}, "bad-schema"),
        ({"schemas/db.yaml": "variables: {a: {export_as: DB_PASSWORD, default: x}}"}, "unmarked-secret"),
        ({"schemas/jobs/j.yaml": "returns: {a: {export_as: b}}"}, "bad-schema"),
    ],
)
def test_an_unusable_name_is_refused(changes, code):
    assert set(codes(problems(FILES | changes))) == {code}


def test_a_plan_carries_it_where_an_older_runner_does_not_look():
    plan = select(snapshot(FILES), Selection("Dev", "j"))
    record = json.loads(json.dumps(plan_to_json(plan)))
    assert plan_from_json(record) == plan
    assert "export_as" not in json.dumps(record["entries"])


def test_a_new_exported_name_affects_the_jobs_that_get_it():
    new = FILES | {"schemas/db.yaml": FILES["schemas/db.yaml"].replace("DB_HOST", "HOST")}
    diff = compare(snapshot(FILES), snapshot(new))
    assert diff.jobs == ("j", "k")
    assert [(item.option, item.environments) for item in diff.declarations] == [("export_as", ("Dev",))]


@pytest.mark.parametrize(("parent", "child"), [("old", "new"), ("new", "old"), ("new", "new")])
def test_a_parent_passes_its_own_variables_by_their_exported_names(folder, parent, child):
    files = {
        "schemas/jobs/old.yaml": "variables: {day: {parameter: true}}",
        "schemas/jobs/new.yaml": "variables: {run_day: {parameter: true, export_as: day}}",
        "environments/Dev.yaml": "",
    }
    script = f"ctx get day --job {child}; ctx var set day=2; ctx var get day; ctx get day --job {child}"
    assert lines(run(folder.write(files), script, "--set", "day=1", job=parent)) == ["1", "2", "2"]


def test_scan_finds_a_variable_by_its_exported_name(folder):
    flow = (
        "<transformation><info><name>t</name></info><step><name>s</name><sql>${DB_HOST}</sql></step></transformation>"
    )
    folder.write(FILES | {"flows/t.ktr": flow}).ok("scan", "flows", "--add")
    assert folder.text("schemas/jobs/t.yaml") == "uses: [db.server]\n"
    before = folder.tree()
    folder.ok("scan", "flows", "--add")
    assert folder.tree() == before
