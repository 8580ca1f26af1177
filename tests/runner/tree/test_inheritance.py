"""Parents and children: one environment and revision, and only the right values pass down."""

import json
import sys

import pytest

from configsvc.runner.tree.pinned_files import MAX_COPIED
from tests.support.trees import ENVIRON, FILES, SECRET, TIMED, lines, run

EXPORT = "ctx export --format json --mask --job"


@pytest.fixture
def estate(folder):
    return folder.write(FILES)


def exported(result, *names):
    values = json.loads("".join(lines(result)))
    return [values[name] for name in names]


@pytest.mark.parametrize(
    ("inherit", "expected"),
    [
        ("", ["N", "pg://replica", 20, 1]),
        ("--inherit parameters", ["N", "pg://db1", 20, 1]),
        ("--inherit all", ["N", "pg://replica", 5, 9]),
        ("--inherit none", [None, "pg://db1", 20, 1]),
    ],
)
def test_what_a_child_takes(estate, inherit, expected):
    estate.write({"environments/Dev/jobs/parent.yaml": "db.pool: 9"})

    result = run(estate, f"{EXPORT} child {inherit}", "--set=name=N", "--set=host=replica", "--set=batch=5")

    assert exported(result, "name", "url", "batch", "pool") == expected


def test_the_roots_inherit_is_the_trees_default(estate):
    assert exported(run(estate, f"{EXPORT} child", "--set=name=N", "--inherit=none"), "name") == [None]


@pytest.mark.parametrize(("own", "expected"), [({}, "2.5"), ({"timeout": 30}, "30")])
def test_a_child_waits_as_long_as_the_root_unless_told_otherwise(estate, own, expected):
    child = f"from configsvc.commands.shared.python_options import *\nprint(read_arguments(None, {own}).timeout)"
    estate.write({"child.py": child})

    assert lines(run(estate, f"{sys.executable} child.py", "--timeout=2.5")) == [expected]


def test_the_parents_files_never_beat_a_childs_override_and_what_it_was_given_does(estate):
    estate.write(
        {f"environments/Dev/jobs/{job}.yaml": f"db.pool: {len(job)}\ndb.host: h" for job in ("parent", "child")}
    )

    assert exported(run(estate, f"{EXPORT} child --inherit all", "--set=host=given"), "pool", "host") == [5, "given"]


def test_an_implicit_load_stays_with_its_job_and_a_named_one_passes(estate):
    job = "uses: [db]\nload: implicit.properties"
    estate.write({"schemas/jobs/loading.yaml": job, "implicit.properties": "pool=7", "named.properties": "host=named"})

    result = run(estate, f"{EXPORT} child", "--load=named.properties", job="loading")

    assert exported(result, "pool", "host") == [1, "named"]


def test_one_groups_host_never_replaces_anothers_and_no_os_variable_lingers(estate):
    script = """ctx var set host=other; ctx run --job upload --inherit all -- sh -c 'echo "$host ${batch-unset}"'"""

    assert lines(run(estate, script, "--set=host=replica")) == ["ftp1 unset"]


def test_a_parameter_passes_through_a_job_that_does_not_declare_it_and_loses_to_set(estate):
    script = "ctx run --job upload -- sh -c 'ctx get name --job child; ctx get name --job child --set name=own'"

    assert lines(run(estate, script, "--set=name=N")) == ["N", "own"]


def test_a_locked_variable_keeps_its_value(estate):
    result = run(estate, "ctx get name --job fixed", "--set=name=N")

    assert (lines(result), "locked" in result.err) == (["kept"], True)


def test_secrecy_and_empty_text_survive(estate):
    estate.write({"schemas/jobs/keeper.yaml": "variables: {name: {parameter: true, secret: true, required: false}}"})
    script = """ctx run --job child -- sh -c 'echo "[${name-null}]"' > child.log"""

    lines(run(estate, script, "--set=name=hidden-name", job="keeper"))
    assert estate.text("child.log") == "[********]\n"
    lines(run(estate, script, "--set=name=", job="keeper"))
    assert estate.text("child.log") == "[]\n"


def test_the_customer_and_the_time_pass_down(estate):
    script = "ctx get host --job child; echo $started; sleep 1; ctx get started --job child"

    host, first, second = lines(run(estate.write(TIMED), script, "--customer=acme"))

    assert (host, first) == ("acme-db", second)


def test_a_child_that_names_another_tree_is_refused(estate):
    estate.write({"other/schemas/g.yaml": "", "other/environments/Dev.yaml": ""})
    others = ["--env Test", "--at 1", "--customer globex", "-C other"]
    script = "".join(f"ctx run --job child {flags} -- true || echo $?;" for flags in others)
    script += "CTX_PROJECT=other ctx get db.host || echo $?; cd other; ctx get db.host --env dev"

    result = run(estate, script, "--customer=acme")

    assert lines(result) == ["125", "125", "125", "125", "2", "acme-db"]
    assert result.err.count("The parent run") == 5


def test_a_push_meanwhile_changes_nothing(estate, server):
    env = server.project().environ
    estate.ok("push", "-m", "Start", env=ENVIRON | env)
    estate.write({"environments/Dev/db.yaml": "host: pushed"})

    assert lines(run(estate, "ctx push -m Later >&2; cd /; ctx get db.host", env=env)) == ["db1"]
    assert estate.ok("get", "db.host", "--env=Dev", env=env).out == "pushed\n"


def test_an_edit_meanwhile_changes_nothing(estate):
    script = "ctx set db.host=edited >&2; rm schemas/jobs/child.yaml; ctx get host --job child"

    assert lines(run(estate, script)) == ["db1"]


def test_in_a_large_workspace_an_edit_meanwhile_is_refused(estate):
    estate.write({f"schemas/g{n}.yaml": "" for n in range(MAX_COPIED)} | {"environments/Dev/ftp.yaml": "host: one"})

    result = run(estate, "ctx get ftp.host; echo 'host: two' > environments/Dev/ftp.yaml; ctx get ftp.host")

    assert (result.status, result.out, "has changed since" in result.err) == (1, "one\n", True)


def test_in_a_large_workspace_a_renamed_folder_mixes_no_versions(estate):
    estate.write({f"schemas/g{n}.yaml": "" for n in range(MAX_COPIED)} | {"next/Dev.yaml": ""})
    for top in ("environments", "next"):
        estate.write({f"{top}/Dev/{group}.yaml": f"host: {top}" for group in ("db", "ftp")})

    result = run(estate, "mv environments prev; mv next environments; ctx get host --job parent; ctx get ftp.host")

    assert (result.status, result.out, "has changed since" in result.err) == (1, "environments\n", True)


def test_a_child_of_a_run_that_has_ended_is_refused(estate):
    (folder,) = lines(run(estate, "echo $CTX_RUN"))

    result = estate.run("run", "--env=Dev", "--", "true", env={"CTX_RUN": folder})

    assert (result.status, "has ended" in result.err, SECRET in result.err) == (125, True, False)
