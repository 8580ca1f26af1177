"""The writer: every job gets what the source would give it, no password is written, and edits are kept."""

import random

import pytest

from configsvc.commands.import_ import import_found
from configsvc.documents.schemas import Load
from configsvc.importers.report import WriteOptions
from configsvc.importers.source_model import (
    Found,
    FoundGroup,
    FoundJob,
    FoundOverride,
    FoundValue,
    FoundVariable,
    ReadOptions,
)
from configsvc.importers.writer.secrets import passwords
from configsvc.model.data import as_text
from configsvc.model.definitions import Reading
from configsvc.model.problems import Refusal
from configsvc.workspace.folder import Workspace
from tests.support import workspaces

SECRET = "hunter2-Zq8"
TEXTS = [
    *("", None, "1", "007", "1.50", "true", "TRUE", "null", "${a}", "$$", "{env: HOME}", "vault: a/b#c", "C:\new"),
    *(" é #x ", "a\nb", f"ftp://u:{SECRET}@h/$x", f"Server=h;Pwd={SECRET}2;Db=x", f"Encrypted {SECRET}"),
]


def value(text, **flags):
    return FoundValue(Reading(text), **flags)


def variable(name, kind=None, **values):
    return FoundVariable(name, kind, values={environment: value(text) for environment, text in values.items()})


def group(name, *variables, **options):
    return FoundGroup(name, {item.name: item for item in variables}, **options)


def estate(*owners, overrides=()):
    groups = {owner.name: owner for owner in owners if isinstance(owner, FoundGroup)}
    return Found(groups, {owner.name: owner for owner in owners if isinstance(owner, FoundJob)}, list(overrides))


def bring(folder, found, **options):
    return import_found(Workspace(folder.root), found, ReadOptions(), WriteOptions(**options))[0]


def documents(folder):
    return {path: content for path, content in folder.tree().items() if content is not None}


def given(folder, report, environment, **selection):
    environ = {secret.reference.target: secret.value.reveal() for secret in report.secrets if secret.value}
    found = workspaces.values(documents(folder), environment, environ=environ, **selection)
    return {name: None if data is None else as_text(data) for name, data in found.items()}


def random_estate(dice):
    """With every job's copy of every value, as Talend keeps them."""

    def variables(names, environments):
        result = {}
        for name in names:
            kind = dice.choice([None, None, "string", "int", "decimal", "bool", "path"])
            texts = [SECRET, f"{SECRET}3", "", None] if "pwd" in name else dice.sample(TEXTS, 2)
            values = {environment: value(dice.choice(texts)) for environment in environments}
            result[name] = FoundVariable(name, kind, dice.choice(["", "A note", f"pwd={SECRET}"]), values=values)
        return result

    found = Found()
    for number, name in enumerate(["db", "DB", "my files"]):
        environments = dice.sample(["Dev", "Test", "Prod"], dice.randint(1, 3))
        names = [f"{stem}{number}" for stem in ("a", "db.b", "pwd")] + [f"a{number}_secret_", f"a{number}.x"]
        found.groups[name] = FoundGroup(name, variables(names, environments), "", dice.choice([None, *environments]))
    for name in ("load", "con"):
        environments = dice.sample(["Dev", "Test", "Prod"], dice.randint(1, 3))
        job = FoundJob(name, variables(["own", "db.a0", "pwd"], environments), {}, "", environments[0])
        found.jobs[name] = job
        for used in dice.sample(list(found.groups.values()), 2):
            job.uses[used.name] = dice.sample(list(used.variables), dice.choice([2, 5]))
            for key in job.uses[used.name]:
                for environment in environments:
                    same = used.variables[key].values.get(environment)
                    drifted = value(f"{SECRET}4" if "pwd" in key else dice.choice(TEXTS))
                    copy = same if same and dice.random() < 0.7 else drifted
                    found.overrides.append(FoundOverride(environment, used.name, key, copy, name))
    return found


@pytest.mark.parametrize("seed", range(40))
def test_every_job_gets_what_the_source_gives_it(folder, seed):
    found = random_estate(random.Random(seed))
    report = bring(folder, found)
    written = folder.tree()

    assert [problem for problem in workspaces.problems(documents(folder)) if not problem.warning] == []
    assert SECRET not in str((written, report))
    for job, name in zip(found.jobs.values(), ("load", "con_job"), strict=True):
        for environment in report.environments:
            source = environment if environment in job.variables["own"].values else job.default_environment
            expected = {key: own.values[source].text.reveal() for key, own in job.variables.items()}
            copies = [o for o in found.overrides if (o.job, o.environment) == (job.name, source)]
            expected |= {copy.name: copy.value.text.reveal() for copy in copies}
            got = given(folder, report, environment, job=name)
            declared = {v.name: v.type for owner in (job, *found.groups.values()) for v in owner.variables.values()}
            emptied = [key for key in got if got[key] is None and declared[key] in ("int", "decimal", "bool")]
            assert got == expected | {key: None for key in emptied if expected[key] == ""}
    for overwrite in (False, True):
        again = bring(folder, found, overwrite=overwrite)
        assert (folder.tree(), again.kept) == (written, [])
        assert [secret.reference for secret in again.secrets] == [secret.reference for secret in report.secrets]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("postgresql://etl:p@ss:w/rd@db/x", ["p@ss:w/rd"]),
        ("jdbc:mysql://db/x?user=u&password=a;b&ssl=true", ["a;b"]),
        ("jdbc:sqlserver://db:1433;user=u@corp;password={a;b};encrypt=true", ["{a;b}"]),
        ("jdbc:oracle:thin:scott/tiger@db:1521/x", ["tiger"]),
        ("Server=h;Pwd=one;Token=two", ["one", "two"]),
        ("dump --password abc --all", ["abc"]),
        ("Server=h;Pwd=abc;def", ["Server=h;Pwd=abc;def"]),
        ('{"password": "abc"}', ['{"password": "abc"}']),
        ("jdbc:sqlserver://db;user=etl@corp", []),
    ],
)
def test_only_a_password_with_certain_ends_is_cut_out(text, parts):
    assert [text[start:end] for start, end in passwords(text)] == parts


def test_a_url_stays_readable_around_its_password(folder):
    bring(folder, estate(group("g", variable("url", Dev=f"ftp://u:{SECRET}@h"))), vault_prefix="secret/etl")
    assert folder.text("environments/Dev/g.yaml") == (
        'url: {template: "ftp://u:${url_secret}@h"}\nurl_secret: {vault: secret/etl/Dev/g#url_secret}\n'
    )


@pytest.mark.parametrize("is_remembered", [False, True])
def test_a_later_vault_prefix_moves_the_imports_own_references_and_keeps_edits(folder, is_remembered):
    secrets = (
        variable("password", Dev=SECRET),
        variable("ftp_pass", Dev=SECRET),
        variable("url", Dev=f"ftp://u:{SECRET}2@h"),
    )
    source = estate(group("g", variable("host", Dev="old"), *secrets))
    bring(folder, source)
    folder.ok("set", "host=new", "ftp_pass={env: MINE}", "--env", "Dev")

    if is_remembered:
        bring(folder, estate(group("other", variable("pwd", Dev=SECRET))), vault_prefix="secret/etl")
    report = bring(folder, source, vault_prefix=None if is_remembered else "secret/etl")

    assert {problem.variable for problem in report.kept} == {"g.host", "g.ftp_pass"}
    assert sorted(folder.text("environments/Dev/g.yaml").splitlines()) == [
        "ftp_pass: {env: MINE}",
        "host: new",
        "password: {vault: secret/etl/Dev/g#password}",
        'url: {template: "ftp://u:${url_secret}@h"}',
        "url_secret: {vault: secret/etl/Dev/g#url_secret}",
    ]


def test_what_a_template_puts_in_a_passwords_place_is_secret(folder):
    url = FoundVariable("url", values={"Dev": value("ftp://u:${x}@h", is_template=True)})
    login = FoundVariable("pwd", default=value(f"{SECRET}${{y}}", is_template=True))
    report = bring(folder, estate(group("g", url, login, variable("x", Dev=SECRET), variable("y", Dev="tail"))))
    assert SECRET not in str(folder.tree())
    assert given(folder, report, "Dev") == {
        "url": f"ftp://u:{SECRET}@h",
        "pwd": f"{SECRET}tail",
        "x": SECRET,
        "y": "tail",
    }


@pytest.mark.parametrize("description", [SECRET, f"was {SECRET}", "old one: Winter2020", "The password is tiger"])
def test_a_description_gives_no_password_away(folder, description):
    password = variable("pwd", Dev=SECRET)
    password.description = description
    assert bring(folder, estate(group("g", password))).left_out
    assert "description" not in folder.text("schemas/g.yaml")


@pytest.mark.parametrize("order", [("Dev", "Prod"), ("Prod", "Dev")])
def test_an_optional_secret_is_not_null_when_its_os_variable_is_unset(folder, order):
    for environment in order:
        bring(folder, estate(group("g", variable("pwd", **{environment: {"Dev": SECRET, "Prod": None}[environment]}))))
    assert [problem.code for problem in workspaces.refused(documents(folder), "Dev")] == ["env-unset"]
    assert workspaces.values(documents(folder), "Prod") == {"pwd": None}


def test_an_encrypted_password_is_needed_once_for_all_its_jobs(folder):
    password = FoundVariable("key", values={"Dev": value("c1pher", is_needed=True)})
    copy = FoundOverride("Dev", "g", "key", value("c2pher", is_needed=True), "j")
    report = bring(folder, estate(group("g", password), FoundJob("j", uses={"g": ["key"]}), overrides=[copy]))
    assert [(str(secret.reference), secret.state) for secret in report.secrets] == [("env:DEV_G_KEY", "value needed")]
    assert "pher" not in str(folder.tree())


def test_environments_merge_only_where_they_agree(folder):
    found = estate(group("g", variable("a", PRD="1", prod="2")), group("h", variable("b", Prod="3")))
    with pytest.raises(Refusal, match="two values"):
        bring(folder, found, renames=[("prd", "Prod")])
    assert bring(folder, found).environments == ["PRD", "Prod"]


def test_a_conflict_between_a_job_and_a_customer_is_reported(folder):
    overrides = [
        FoundOverride("Dev", "g", "a", value("job"), job="j"),
        FoundOverride("Dev", "g", "a", value("acme"), customer="Acme & Co"),
        FoundOverride("Dev", "g", "a", value("job"), job="j", instance="night"),
    ]
    report = bring(folder, estate(group("g", variable("a", Dev="base")), overrides=overrides))
    assert [problem.code for problem in report.to_do] == ["override-conflict"]
    assert given(folder, report, "Dev", job="j", customer="Acme_Co") == {"a": "acme"}
    assert given(folder, report, "Dev", job="j", instance="night") == {"a": "job"}


def drifted():
    job = FoundJob("j", uses={"g": ["a", "b"]}, default_environment="Dev", loads=(Load("c.txt", optional=True),))
    copies = [FoundOverride("Dev", "g", name, value(text), "j") for name, text in (("a", "1"), ("b", "drift"))]
    shared = group("g", variable("a", "int", Dev="1", Prod="2"), variable("b", Dev="x", Prod="x"))
    return estate(shared, job, overrides=copies)


def test_the_report_names_what_looks_wrong(folder):
    found = drifted()
    found.groups["g"].variables["pwd"] = variable("pwd", Dev=SECRET, Prod=SECRET)
    assert {p.code for p in bring(folder, found).suspicious} == {"drift", "borrowed-values", "shared-password"}
    assert folder.text("environments/Dev/jobs/j.yaml") == "g.b: drift\n"
    assert "a: {type: int, per_environment: true}" in folder.text("schemas/g.yaml")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        pytest.param("environments/Dev/g.yaml", "a: 1", "a: 5", id="value"),
        pytest.param("environments/Dev/jobs/j.yaml", "g.b: drift\n", "", id="override-taken-out"),
        pytest.param("environments/Dev/jobs/j.yaml", "g.b: drift\n", "g.b: drift\na: 9\n", id="override-added"),
        pytest.param("schemas/g.yaml", "type: int", "type: port", id="type"),
        pytest.param("schemas/jobs/j.yaml", "c.txt", "d.txt", id="load"),
    ],
)
def test_an_edit_is_kept_until_overwrite(folder, file, old, new):
    bring(folder, drifted())
    imported = folder.tree()
    folder.write({file: folder.text(file).replace(old, new)})
    edited = folder.tree()
    assert ([problem.file for problem in bring(folder, drifted()).kept], folder.tree()) == ([file], edited)
    bring(folder, drifted(), overwrite=True)
    assert folder.tree() == imported != edited


def test_a_new_variable_reaches_only_the_jobs_that_use_it(folder):
    found = drifted()
    bring(folder, found)
    found.groups["g"].variables["c"] = variable("c", Dev="new", QA="qa")
    found.jobs["k"] = FoundJob("k", uses={"g": ["c"]})
    report = bring(folder, found)
    assert report.kept == []
    assert given(folder, report, "Dev", job="j") == {"a": "1", "b": "drift"}
    assert given(folder, report, "QA", job="k") == {"c": "qa"}


def test_a_workspace_stays_valid_beside_a_new_environment(example):
    report = bring(example, drifted())
    example.ok("validate")
    assert "kept-out" in {problem.code for problem in report.notes}


@pytest.mark.parametrize("description", ["pw is Hunter22", "login etl / Hunter23", "pwd for etl Hunter24"])
def test_a_description_of_another_variable_gives_no_password_away(folder, description):
    bring(folder, estate(group("g", variable("host", Dev="h"), description=description)))
    assert "Hunter" not in str(folder.tree())


@pytest.mark.parametrize(
    ("password", "text"), [(SECRET, f"etl|{SECRET}|db"), (SECRET, SECRET), ("sunshine", "run.sh etl sunshine")]
)
def test_a_value_that_repeats_a_password_is_secret_and_says_why(folder, password, text):
    report = bring(folder, estate(group("g", variable("pwd", Dev=password)), group("h", variable("line", Dev=text))))
    assert password not in str((folder.tree(), report))
    assert [(note.code, note.variable) for note in report.notes] == [("made-secret", "h.line")]
    assert given(folder, report, "Dev")["line"] == text


def test_a_user_called_like_a_password_stays_readable(folder):
    bring(folder, estate(group("g", variable("pwd", Dev="postgres"), variable("user", Dev="postgres"))))
    assert "user: postgres" in folder.text("environments/Dev/g.yaml")
