"""`--prefer`, `--only-env` and `--only-job` choose what is imported, and leave its values as they are."""

import pytest

from configsvc.importers.source_model import FoundJob, FoundOverride
from configsvc.model.problems import Refusal
from tests.importers.writer.test_write import bring, estate, given, group, value, variable

MERGE = [("dev", "Dev"), ("development", "Dev")]


def source():
    db = group("db", variable("host", dev="short", development="long"), default_environment="dev")
    mail = group("mail", variable("to", dev="d", prod="p", demo="x"))
    own = {"rate": variable("rate", dev="1", development="2")}
    load = FoundJob("load_a", own, {"db": ["host"]}, default_environment="dev")
    copies = [FoundOverride(name, "db", "host", value(f"{name}-copy"), "load_a") for name in ("dev", "development")]
    return estate(db, mail, load, FoundJob("send", uses={"mail": ["to"]}), overrides=copies)


def test_a_merge_that_loses_values_is_refused_once_and_names_the_choice(folder):
    with pytest.raises(Refusal) as refusal:
        bring(folder, source(), renames=MERGE)

    [problem] = refusal.value.problems
    assert "also differ in 2 other values" in problem.message
    assert "--prefer dev or --prefer development" in problem.hint


@pytest.mark.parametrize(("winner", "rate", "host"), [("dev", "1", "short"), ("development", "2", "long")])
def test_the_preferred_environment_wins_and_is_remembered(folder, winner, rate, host):
    report = bring(folder, source(), renames=MERGE, prefer=[winner])
    tree = folder.tree()

    assert given(folder, report, "Dev", job="load_a") == {"host": f"{winner}-copy", "rate": rate}
    assert given(folder, report, "Dev", job="send") == {"to": "d"}
    assert folder.ok("get", "db.host", "--env=Dev").out == f"{host}\n"
    assert given(folder, report, "prod", job="load_a") == {"host": "dev-copy", "rate": "1"}
    assert (bring(folder, source()).kept, folder.tree()) == ([], tree)


def test_an_environment_keeps_what_it_borrows_from_one_that_is_left_out(folder):
    report = bring(folder, source(), only_environments=["PR*"])

    assert report.environments == ["prod"]
    assert given(folder, report, "prod", job="load_a") == {"host": "dev-copy", "rate": "1"}
    folder.ok("env", "add", "later")
    assert folder.run("export", "--env=later", "--job=send").status == 1


def test_a_conflict_in_what_is_left_out_does_not_count(folder):
    assert bring(folder, source(), renames=MERGE, only_environments=["prod"]).environments == ["prod"]
    assert list(bring(folder, source(), only_jobs=["send"]).jobs) == ["send"]


@pytest.mark.parametrize("option", [{"only_jobs": ["load_*"]}, {"only_environments": ["prod", "demo"]}])
def test_the_rest_can_be_imported_later(folder, option):
    first = bring(folder, source(), **option)
    if "only_jobs" in option:
        assert (list(first.jobs), list(first.groups), first.environments) == (
            ["load_a"],
            ["db"],
            ["dev", "development"],
        )

    report = bring(folder, source())

    assert report.kept == []
    assert [given(folder, report, name, job="send")["to"] for name in ("dev", "prod", "demo")] == ["d", "p", "x"]
    assert [given(folder, report, name, job="load_a")["rate"] for name in ("development", "prod")] == ["2", "1"]


@pytest.mark.parametrize("option", ["only_jobs", "only_environments", "prefer"])
def test_an_option_that_names_nothing_is_refused(folder, option):
    with pytest.raises(Refusal, match='"nothing"'):
        bring(folder, source(), **{option: ["nothing"]})

    assert folder.tree() == {}
