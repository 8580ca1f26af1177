"""What a refactoring says about child jobs, compared with what real parent and child runs get."""

import pytest

from tests.support.trees import ENVIRON, lines, run

X = "variables: {x: {default: one}}\n"
PARENT, CHILD = "schemas/jobs/parent.yaml", "schemas/jobs/child.yaml"
OWN = {"environments/Dev.yaml": "", PARENT: X, CHILD: X}
TWINS = OWN | {"schemas/a.yaml": X, "schemas/b.yaml": X, PARENT: "uses: [a]", CHILD: "uses: [b]"}
SHARED = OWN | {"schemas/a.yaml": X, PARENT: "uses: [a]", CHILD: "uses: [a]"}
OVERRIDES = {"environments/Dev/jobs/parent.yaml": "x: two", "environments/Dev/jobs/child.yaml": "x: one"}
MOVE_BOTH = "move x --job parent --job child --to g"


def of_child(folder, flags=""):
    return lines(run(folder, "ctx get x --job child", "--draft", *flags.split()))


def as_parameter(files):
    return {path: text.replace("{default", "{parameter: true, default") for path, text in files.items()}


@pytest.mark.parametrize(
    ("files", "command", "flags", "words"),
    [
        pytest.param(OWN, MOVE_BOTH, "--set=x=two", "begin to inherit g.x", id="move"),
        pytest.param(TWINS, "merge b --into a", "--set=x=two", "begin to inherit a.x", id="merge"),
        pytest.param(TWINS, "tidy --apply", "--set=x=two", "begin to inherit a.x", id="tidy"),
    ],
)
def test_a_change_for_a_child_is_stated_by_the_command_and_the_diff(folder, files, command, flags, words):
    before = of_child(folder.write(files), flags)
    folder.ok("push", "-m", "Start", env={"CTX_AUTHOR": "etl"})

    shown = folder.ok(*command.split()).both

    assert {*before, *of_child(folder, flags)} == {"one", "two"}
    assert all(text in shown for text in ("jobs child and parent", words, "unless another job runs it"))
    assert f"unless another job runs it and passes {words[-3:]}." in folder.ok("diff").out


@pytest.mark.parametrize(
    ("files", "command"),
    [
        pytest.param(SHARED, "move a.x --to g", id="same-jobs"),
        pytest.param(as_parameter(OWN), MOVE_BOTH, id="parameter"),
    ],
)
def test_a_child_inherits_the_same_if_nothing_is_stated(folder, files, command):
    before = of_child(folder.write(files), "--set=x=two")

    assert "another" not in folder.ok(*command.split()).both
    assert of_child(folder, "--set=x=two") == before == ["two"]


def test_a_move_may_not_change_whose_value_of_a_parameter_wins(folder):
    result = folder.write(as_parameter(OWN | {PARENT: X.replace("one", "two")})).run(*MOVE_BOTH.split())

    assert (result.status, "its parent's value" in result.err, of_child(folder)) == (1, True, ["two"])


@pytest.mark.parametrize("files", [OWN, SHARED])
def test_tidy_keeps_the_override_that_protects_a_childs_parameter(folder, files):
    folder.write(as_parameter(files) | OVERRIDES).ok("tidy", "--apply")

    assert of_child(folder) == ["one"]


@pytest.mark.parametrize("files", [OWN, as_parameter(OWN)])
def test_a_move_states_that_var_set_needs_the_group(folder, files):
    def after_setting(name):
        return lines(run(folder, f"ctx var set {name}=five; ctx get x --job child", "--draft"))

    folder.write(files | {PARENT: "variables: {y: {default: one}}"}).ok("push", "-m", "Start", env=ENVIRON)
    assert after_setting("x") == ["five"]

    shown = folder.ok("move", "x", "--job", "child", "--to", "g").both

    assert (after_setting("x"), after_setting("g.x")) == (["one"], ["five"])
    assert all(text in shown for text in ("`ctx var set g.x=VALUE`", "unless another job runs it"))
    assert "unless another job runs it and passes g.x." in folder.ok("diff").out


def test_a_move_names_the_job_that_keeps_its_own_variable(folder):
    folder.write(OWN | {"schemas/jobs/other.yaml": X})

    shown = folder.ok(*MOVE_BOTH.split(), "--dry-run").err

    assert shown.splitlines()[1:4] == [
        "warning: A parent that sets x must write `ctx var set g.x=VALUE`.",
        "warning: The job other keeps its own x, which `--inherit all` and `ctx var set` would stop passing to or from "
        "child and parent.",
        "  To keep that, give `ctx move` --job other too.",
    ]
    assert "stop" not in folder.ok(*MOVE_BOTH.split(), "--job", "other").err


def test_a_child_stops_inheriting_from_a_job_that_keeps_its_own_variable(folder):
    before = of_child(folder.write(OWN), "--set=x=two --inherit=all")
    folder.ok("push", "-m", "Start", env=ENVIRON)

    assert "parent keeps its own x" in folder.ok("move", "x", "--job", "child", "--to", "g").err
    assert (before, of_child(folder, "--set=x=two --inherit=all")) == (["two"], ["one"])
    assert "unless another job runs it and passes g.x." in folder.ok("diff").out


def test_a_parameter_is_refused_once_for_all_environments(folder):
    folder.write(as_parameter(OWN) | {"environments/Test.yaml": ""})

    result = folder.run("move", "x", "--job", "child", "--to", "g")

    assert (result.status, result.err.count("no longer be passed")) == (1, 1)


INSTANCES = {
    "environments/Dev.yaml": "",
    CHILD: X,
    "environments/Dev/jobs/child/a.yaml": "x: two",
    "environments/Dev/jobs/child/b.yaml": "x: one",
}


@pytest.mark.parametrize(("files", "flags"), [(as_parameter(INSTANCES), []), (INSTANCES, ["--inherit=all"])])
def test_tidy_keeps_what_an_instance_gets_from_another(folder, files, flags):
    folder.write(files).ok("tidy", "--apply")

    assert lines(run(folder, "ctx get x --job child --instance b", "--draft", "--instance=a", *flags, job="child")) == [
        "one"
    ]


def test_a_move_states_what_an_instance_would_get_from_another(folder):
    files = INSTANCES | {"environments/Dev/jobs/child.yaml": "x: three", "environments/Dev/jobs/child/b.yaml": ""}

    shown = folder.write(files).ok("move", "x", "--job", "child", "--to", "g").both

    assert "If the job child runs itself" in shown
    assert lines(
        run(folder, "ctx get x --job child --instance b", "--draft", "--instance=a", "--inherit=all", job="child")
    ) == ["two"]


REPEATED = {
    "environments/Test.yaml": "",
    PARENT: X.replace("one", "two"),
    CHILD: "variables: {x: {}}",
    "environments/Dev/jobs/child.yaml": "x: one",
    "environments/Test/jobs/child.yaml": "x: one",
}


@pytest.mark.parametrize("files", [SHARED | OVERRIDES, OWN | OVERRIDES, OWN | REPEATED])
def test_tidy_keeps_the_value_that_wins_over_a_parents(folder, files):
    shown = folder.write(files).ok("tidy", "--apply").both

    assert (of_child(folder, "--inherit=all"), "another" in shown) == (["one"], False)


@pytest.mark.parametrize("files", [SHARED, OWN, as_parameter(SHARED)])
def test_tidy_removes_overrides_if_no_parent_has_another_value(folder, files):
    shown = folder.write(files | dict.fromkeys(OVERRIDES, "x: one")).ok("tidy", "--apply").both

    assert ([path for path in OVERRIDES if (folder.root / path).exists()], "another" in shown) == ([], False)
