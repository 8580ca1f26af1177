import pytest

from tests.support.workspaces import one_group

BROKEN = {"environments/Test/hr_db.yaml": "host: hr.prod.example.com\nport: 50%,x\npassword: {env: P}"}


def test_the_example_is_valid_without_warnings(example):
    assert example.ok("validate", "--format", "json").json == {"problems": [], "warnings": []}


def test_problems_go_to_standard_error_with_place_and_hint(example):
    result = example.write(BROKEN).run("validate", "--env", "Test")

    assert (result.status, result.out) == (1, "")
    assert "error: environments/Test/hr_db.yaml:2: hr_db.port in Test\n  Expected a port" in result.err
    assert "Add user to environments/Test/hr_db.yaml." in result.err
    assert result.err.endswith("3 problems\n")


def test_json(example):
    result = example.write(BROKEN).run("validate", "--format", "json")

    assert result.status == 1
    assert [(p["code"], p["environment"], p["variable"], p["file"], p["line"]) for p in result.json["problems"]] == [
        ("not-distinct", "Production", "hr_db.host", "environments/Production/hr_db.yaml", 1),
        ("not-distinct", "Test", "hr_db.host", "environments/Test/hr_db.yaml", 1),
        ("wrong-type", "Test", "hr_db.port", "environments/Test/hr_db.yaml", 2),
        ("missing-value", "Test", "hr_db.user", "schemas/hr_db.yaml", 6),
    ]
    assert all(p["message"] and p["hint"] for p in result.json["problems"])


def test_github_annotations_are_one_line_each_with_paths_from_the_repository(example):
    result = example.write(BROKEN).run(
        "validate", "--format", "github", env={"GITHUB_WORKSPACE": str(example.root.parent)}
    )

    lines = result.out.splitlines()
    assert (result.status, len(lines)) == (1, 4)
    assert lines[2].startswith(
        "::error file=workspace/environments/Test/hr_db.yaml,line=2,title=wrong-type::hr_db.port"
    )
    assert "50%25,x" in lines[2]


def test_github_is_told_the_total_when_it_would_not_annotate_every_error(folder):
    folder.write(
        one_group("\n".join(f"n{n}: {{type: int}}" for n in range(11)), "".join(f"n{n}: x\n" for n in range(11)))
    )

    total, *annotations = folder.run("validate", "--format", "github").out.splitlines()

    assert total.startswith("::notice title=ctx validate::11 errors and 0 warnings in all.")
    assert [line.rpartition("%0A")[2] for line in annotations] == [f"environments/Dev/g.yaml:{n}" for n in range(1, 12)]


def test_live_reads_references_and_loaded_files(example):
    result = example.run("validate", "--env", "Test", "--live", "--format", "json")
    env = {"TALEND_CONTEXT_DIRECTORY": "/no/such", "HR_TEST_PASSWORD": "p"}

    assert [p["file"] for p in result.json["problems"]] == ["environments/Test.yaml", "environments/Test/hr_db.yaml"]
    assert example.run("validate", "--env", "Test", "--live", env=env).status == 0


@pytest.mark.parametrize("job", [{}, {"schemas/jobs/j.yaml": "uses: [db]"}], ids=["group", "job"])
@pytest.mark.parametrize(
    ("line", "code"),
    [("pool 7", "value-lost"), ("pool=many", "wrong-type"), ("pool=0", "rule-broken"), ("host=b", "locked")],
)
def test_live_refuses_the_loaded_lines_that_export_refuses(folder, job, line, code):
    schema = "variables: {pool: {type: int, default: 1}, host: {default: a, locked: true}}\nrules: [{check: pool > 0}]"
    folder.write(job | {"schemas/db.yaml": schema, "environments/Test.yaml": "load: [f.txt]"})
    assert folder.write({"f.txt": "other=1\npool=7"}).ok("validate", "--live", "--format=json").json["warnings"] == []

    result = folder.write({"f.txt": f"other=1\n{line}"}).run("validate", "--live", "--format=json")

    assert folder.run("export", "--env=Test", "--format=json").status == result.status == 1
    assert [(p["code"], p["line"]) for p in result.json["problems"] + result.json["warnings"]] == [(code, 2)]
