"""A later import follows a rename, a move or a merge, and changes only what changed in the source."""

import random
import shlex
from dataclasses import replace
from itertools import product

import pytest

from configsvc.importers.source_model import FoundJob, FoundOverride, FoundVariable
from configsvc.model.problems import Refusal
from tests.importers.writer.test_write import SECRET, bring, estate, given, group, random_estate, value, variable

ENVIRONMENTS = ("Dev", "Prod")


def source(host="p", batch="1", other_host="q"):
    url = FoundVariable("url", values=dict.fromkeys(ENVIRONMENTS, value("db://${host}/x", is_template=True)))
    login = variable("login", Dev=f"Server=d;Pwd={SECRET}a", Prod=f"Server=p;Pwd={SECRET}b")
    db = group("db", variable("host", Dev="d", Prod=host), variable("pwd", Dev=f"{SECRET}d", Prod=SECRET), url, login)
    other = group("other", variable("host", Dev="d", Prod=other_host), variable("pwd", Dev=f"{SECRET}e", Prod=SECRET))
    uses = {"a": {"db": [*db.variables]}, "b": {"db": ["host"]}, "c": {"other": ["host", "pwd"]}}
    batches = {"a": batch, "b": "1", "c": "3"}
    jobs = [FoundJob(name, {"batch": variable("batch", Dev="0", Prod=batches[name])}, uses[name]) for name in uses]
    return estate(db, other, *jobs, overrides=[FoundOverride("Dev", "db", "host", value("own"), "b")])


def contexts(folder, report):
    jobs = sorted(path.stem for path in (folder.root / "schemas/jobs").iterdir())
    return {(job[0], name): given(folder, report, name, job=job) for job in jobs for name in ENVIRONMENTS}


@pytest.mark.parametrize(
    "commands",
    [
        pytest.param("rename group db dwh", id="group"),
        pytest.param("rename group db DB", id="group-in-another-case"),
        pytest.param("rename group db x; rename group other db; rename group x other", id="groups-swapped"),
        pytest.param("rename job a a_new; rename job b b_new", id="jobs"),
        pytest.param("rename variable db.host db.server; rename variable db.pwd db.password", id="variables"),
        pytest.param("rename variable db.login db.dsn", id="variable-with-a-password-inside"),
        pytest.param("rename variable db.host db.x; rename group db dwh; rename variable dwh.x dwh.y", id="chain"),
        pytest.param("rename variable db.host db.x; rename variable db.x db.host", id="undone"),
        pytest.param("move db.host db.pwd --to net", id="move"),
        pytest.param("move db.url db.login --to net", id="move-of-templates"),
        pytest.param("move batch --job a --job b --job c --to tuning", id="move-from-jobs"),
        pytest.param("move batch --job a --job b --to db; rename job a a2", id="move-from-jobs-into-a-group"),
        pytest.param("merge other --into db", id="merge"),
        pytest.param("merge db other --into both; rename group both all", id="merge-into-a-new-group"),
    ],
)
def test_an_import_follows_a_refactoring(folder, commands):
    first = bring(folder, source())
    expected = contexts(folder, first)
    for command in commands.split(";"):
        folder.ok(*shlex.split(command))
    tree = folder.tree()

    for overwrite in (False, True):
        report = bring(folder, source(), overwrite=overwrite)
        assert (report.kept, report.replaced) == ([], [])
        assert folder.tree() | {"imported.json": None} == tree | {"imported.json": None}

    changed = source(host="moved", batch="9", other_host="r")
    assert bring(folder, changed).kept and contexts(folder, first) == expected
    bring(folder, changed, overwrite=True)
    expected["a", "Prod"] |= {"host": "moved", "url": "db://moved/x", "batch": "9"}
    expected["b", "Prod"] |= {"host": "moved"}
    expected["c", "Prod"] |= {"host": "r"}
    assert contexts(folder, first) == expected
    assert {path for path in folder.tree() if "schemas" in path} == {path for path in tree if "schemas" in path}


def test_a_new_job_uses_the_new_names(folder):
    bring(folder, source())
    folder.ok("rename", "variable", "db.host", "db.server")
    folder.ok("rename", "group", "db", "dwh")
    found = source()
    found.jobs["new"] = FoundJob("new", uses={"db": ["host", "pwd"]})

    report = bring(folder, found)

    assert given(folder, report, "Prod", job="new") == {"host": "p", "pwd": SECRET}
    assert "schemas/db.yaml" not in folder.tree()


def test_an_import_follows_a_renamed_customer(folder):
    def with_customer(host):
        return replace(source(), overrides=[FoundOverride("Prod", "db", "host", value(host), customer="acme")])

    bring(folder, with_customer("old"))
    folder.ok("rename", "customer", "acme", "apex")

    report = bring(folder, with_customer("new"), overwrite=True)

    assert given(folder, report, "Prod", job="b", customer="apex")["host"] == "new"
    assert not [path for path in folder.tree() if "acme" in path]


def test_encrypted_passwords_stay_apart_after_a_move(folder):
    def job(name):
        password = FoundVariable("pwd", secret=True, values={"Prod": value(None, is_needed=True, digest=name)})
        return FoundJob(name, {"pwd": password})

    found = estate(job("a"), job("b"))
    bring(folder, found)
    folder.ok("move", "pwd", "--job", "a", "--job", "b", "--to", "logins")
    tree = folder.tree()

    assert bring(folder, found, overwrite=True).replaced == []
    assert folder.tree() | {"imported.json": None} == tree | {"imported.json": None}


def test_a_new_job_may_not_take_over_a_renamed_one(folder):
    bring(folder, found := source())
    folder.ok("rename", "job", "a", "d")
    found.jobs["d"] = FoundJob("d", uses={"other": ["host"]})

    with pytest.raises(Refusal, match="d is the new name of its job a"):
        bring(folder, found)
    folder.ok("rename", "job", "d", "e")

    assert given(folder, bring(folder, found), "Prod", job="d") == {"host": "q"}


@pytest.mark.parametrize("seed", range(14, 26))
def test_after_any_refactoring_an_import_changes_only_what_the_source_did(folder, tmp_path, seed):
    dice = random.Random(seed)
    first = bring(folder, found := random_estate(dice))
    commands = [
        ["rename", "group", "my_files", "files"],
        ["rename", "variable", "DB.pwd1", "DB.secret"],
        ["move", "DB.a1", "--to", "moved"],
        ["move", "own", "pwd", "--job", "load", "--job", "con_job", "--to", "moved"],
        ["merge", "db_2", "--into", "DB"],
    ]

    def everything():
        return [given(folder, first, name, job=job) for name in first.environments for job in first.jobs]

    expected = everything()
    assert [folder.run(*command).status for command in dice.sample(commands, 4)].count(0) > 0
    schemas = {path for path in folder.tree() if "schemas" in path}

    for overwrite in (False, True):
        report = bring(folder, found, overwrite=overwrite)
        assert (everything(), report.kept) == (expected, [])
        assert {path for path in folder.tree() if "schemas" in path} == schemas

    for owner in [*found.groups.values(), *found.jobs.values()]:
        for own in owner.variables.values():
            if "pwd" not in own.name and own.type in (None, "string") and dice.random() < 0.5:
                own.values[dice.choice(list(own.values))] = value("changed")
    fresh = type(folder)(tmp_path / "fresh")
    wanted, report = bring(fresh, found), bring(folder, found, overwrite=True)
    report.secrets += first.secrets
    report.secrets.reverse()
    for name, job in product(first.environments, first.jobs):
        assert given(folder, report, name, job=job) == given(fresh, wanted, name, job=job)
