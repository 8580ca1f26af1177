"""`--seal` gives each environment its own sealed passwords, and a later import neither loses nor hides a change."""

import random
import re
import shlex
import subprocess
from hashlib import sha256

import pytest
from pyrage.x25519 import Identity

from configsvc.commands.import_ import import_found
from configsvc.importers.report import WriteOptions
from configsvc.importers.source_model import FoundJob, FoundOverride, FoundVariable, ReadOptions
from configsvc.model.data import as_text
from configsvc.model.problems import Refusal
from configsvc.providers.sealed import seal
from configsvc.workspace.folder import Workspace
from tests.importers.writer.test_write import SECRET, bring, documents, estate, given, group, random_estate, value
from tests.importers.writer.test_write import variable as plain
from tests.support import workspaces
from tests.support.processes import program

IDENTITIES = {name: Identity.generate() for name in ("Dev", "Test", "Prod")}
KEYS = {"CTX_AGE_KEY": "\n".join(map(str, IDENTITIES.values()))}
DEV = "environments/Dev/db.yaml"


def add_keys(folder, *names):
    for name in names or IDENTITIES:
        file = f"environments/{name}.yaml"
        text = folder.text(file) if (folder.root / file).exists() else ""
        folder.write({file: f"{text}seal_to: [{IDENTITIES[name].to_public()}]\n"})


def again(folder, found, environ=KEYS, **options):
    return import_found(Workspace(folder.root), found, ReadOptions(environ=environ), WriteOptions(**options))[0]


def opened(folder, environment, **selection):
    """Return what a runner gets that has only this environment's key."""
    environ = {"CTX_AGE_KEY": str(IDENTITIES[environment])}
    found = workspaces.values(documents(folder), environment, environ=environ, **selection)
    return {name: None if data is None else as_text(data) for name, data in found.items()}


def set_sealed(folder, environment, file, name, text):
    lines = folder.text(file).splitlines(keepends=True) if (folder.root / file).exists() else []
    line = f'{name}: {{sealed: "{seal(text, [str(IDENTITIES[environment].to_public())])}"}}\n'
    folder.write({file: "".join(each for each in lines if not each.startswith(f"{name}:")) + line})


def database(password=SECRET, host="db"):
    """Prod has values only for another group, so it runs on Dev's."""
    variables = plain("host", Dev=host), plain("pwd", Dev=password), plain("url", Dev=f"ftp://u:{password}@h/x")
    return estate(group("db", *variables, default_environment="Dev"), group("other", plain("a", Dev="1", Prod="2")))


def findings(report):
    return sorted((problem.code, problem.environment or "", problem.variable) for problem in report.to_do + report.kept)


@pytest.fixture
def sealed(folder):
    add_keys(folder, "Dev", "Prod")
    bring(folder, database(), seal=True)
    return folder


@pytest.mark.parametrize("seed", range(8))
def test_both_roads_give_every_job_what_a_plain_import_does(tmp_path, seed):
    found, first, second = random_estate(random.Random(seed)), *(workspaces.Folder(tmp_path / n) for n in "ab")
    report = bring(second, found)
    contexts = [(name, job) for name in report.environments for job in ("load", "con_job")]
    expected = [given(second, report, name, job=job) for name, job in contexts]

    for folder in (first, second):
        add_keys(folder, *report.environments)
        result = bring(folder, found, seal=True)
        written = folder.tree()

        assert [opened(folder, name, job=job) for name, job in contexts] == expected
        assert [problem for problem in workspaces.problems(documents(folder)) if not problem.warning] == []
        assert ({secret.state for secret in result.secrets} - {"sealed"}, result.kept) == (set(), [])
        assert SECRET not in str((written, result)) and "env:" not in str(written).replace("{env: HOME}", "")
        assert sha256(SECRET.encode()).hexdigest()[:8] not in folder.text("imported.json")
        for options in ({}, {"seal": True}, {"seal": True, "overwrite": True}, {"environ": {}}):
            later = again(folder, found, **options)
            assert (folder.tree(), later.kept) == (written, [])
            assert ("sealed-not-compared" in workspaces.codes(later.to_do)) == ("environ" in options)
    assert len(documents(second)) == len(documents(first))


def test_a_borrowed_password_is_sealed_for_each_environment_and_reported(sealed):
    assert opened(sealed, "Prod") == {"host": "db", "pwd": SECRET, "url": f"ftp://u:{SECRET}@h/x", "a": "2"}
    assert re.findall(r"^\w+", sealed.text("environments/Prod/db.yaml"), re.MULTILINE) == ["pwd", "url_secret"]
    for found in (database(), database("changed-Zq8")):
        assert "borrowed-values" in workspaces.codes(again(sealed, found).suspicious)
    assert "shared-password" not in workspaces.codes(again(sealed, database()).suspicious)


def test_borrowed_values_are_reported_until_the_environment_has_its_own_password(folder):
    encrypted = FoundVariable("pwd", values={"Dev": value(None, is_needed=True, digest="a")})
    found = estate(group("db", encrypted, default_environment="Dev"), group("other", plain("a", Dev="1", Prod="2")))
    assert "borrowed-values" in workspaces.codes(bring(folder, found).suspicious)
    add_keys(folder, "Prod")

    [secret] = bring(folder, found, seal=True).secrets
    assert list(secret.commands) == [("ctx", "secret", "set", "db.pwd", "--env", "Prod")]
    set_sealed(folder, "Prod", "environments/Prod/db.yaml", "pwd", SECRET)

    report = bring(folder, found, overwrite=True)
    assert (report.suspicious, findings(report), opened(folder, "Prod")["pwd"]) == ([], [], SECRET)


@pytest.mark.parametrize("files", [{}, {"environments/Dev.yaml": "", "schemas/a.yaml": ""}], ids=["empty", "workspace"])
def test_an_environment_without_keys_is_refused_with_commands_that_work(folder, files):
    before = folder.write(files).tree()

    with pytest.raises(Refusal) as caught:
        bring(folder, database(), seal=True)

    assert folder.tree() == before
    environ = workspaces.clean_environ({"HOME": str(folder.root.parent)})
    for problem in caught.value.problems:
        assert "mkdir" not in problem.hint
        script = problem.hint.split("`")[1].replace("ctx ", f"{workspaces.CTX} ")
        subprocess.run([program("bash"), "-c", script], cwd=folder.root, env=environ, check=True)
    assert {secret.state for secret in bring(folder, database(), seal=True).secrets} == {"sealed"}


def test_nothing_is_sealed_to_a_part_of_seal_to(folder):
    add_keys(folder, "Dev", "Prod")
    before = folder.write({"environments/Dev.yaml": f"seal_to: [{IDENTITIES['Dev'].to_public()}, age1typo]"}).tree()

    with pytest.raises(Refusal) as caught:
        bring(folder, database(), seal=True)

    assert (workspaces.codes(caught.value.problems), folder.tree()) == (["bad-public-key"], before)


@pytest.mark.parametrize(("digest", "expected"), [("a", ["Dev Test", "Prod"]), ("b", ["Dev", "Prod", "Test"])])
def test_one_command_seals_a_password_that_environments_share_except_for_production(folder, digest, expected):
    digests = {"Dev": "a", "Test": digest, "Prod": "a"}
    encrypted = {name: value(None, is_needed=True, digest=each) for name, each in digests.items()}
    add_keys(folder)

    report = bring(folder, estate(group("db", FoundVariable("pwd", values=encrypted))), seal=True)

    assert sorted(" ".join(words[5::2]) for secret in report.secrets for words in secret.commands) == expected


@pytest.mark.parametrize("production", ["PRD_EU", "live"])
def test_production_gets_its_own_command_under_any_of_its_names(folder, production):
    encrypted = {name: value(None, is_needed=True, digest="a") for name in ("Dev", "Test", production)}
    add_keys(folder, "Dev", "Test")
    folder.write({f"environments/{production}.yaml": f"seal_to: [{IDENTITIES['Prod'].to_public()}]"})

    report = bring(folder, estate(group("db", FoundVariable("pwd", values=encrypted))), seal=True)

    commands = {" ".join(words[5::2]) for secret in report.secrets for words in secret.commands}
    assert commands == {"Dev Test", production}


def test_the_fallback_keeps_its_reference_for_an_environment_that_is_not_sealed(folder):
    report = bring(folder, database())
    add_keys(folder, "Prod")

    bring(folder, database(), seal=True, only_environments=["Prod"])

    assert opened(folder, "Prod")["pwd"] == given(folder, report, "Dev")["pwd"] == SECRET


@pytest.mark.parametrize("flags", [{}, {"seal": True}])
@pytest.mark.parametrize("environ", [KEYS, {}], ids=["with-keys", "without"])
def test_a_changed_password_is_reported_and_replaced_only_by_overwrite(sealed, environ, flags):
    before, found = sealed.tree(), database("changed-Zq8")

    report = again(sealed, found, environ, **flags)

    assert sealed.tree() == before
    assert [code for code, _, _ in findings(report)] == ["kept" if environ else "sealed-not-compared"] * 4
    assert len(again(sealed, found, environ, overwrite=True, **flags).replaced) == 4
    assert [opened(sealed, name)["url"] for name in ("Dev", "Prod")] == ["ftp://u:changed-Zq8@h/x"] * 2
    assert findings(again(sealed, found)) == []


@pytest.mark.parametrize("environ", [KEYS, {}], ids=["with-keys", "without"])
@pytest.mark.parametrize("password", [SECRET, ""])
def test_a_password_that_a_person_sealed_survives_overwrite(sealed, environ, password):
    set_sealed(sealed, "Dev", DEV, "pwd", "rotated-Zq8")

    report = again(sealed, database(password), environ, seal=True, overwrite=True)

    assert opened(sealed, "Dev")["pwd"] == "rotated-Zq8"
    assert ("sealed-differs" if environ or not password else "sealed-not-compared", "Dev", "db.pwd") in findings(report)


def test_a_jobs_password_that_a_person_sealed_survives_overwrite(folder):
    copy = FoundOverride("Dev", "db", "pwd", value(SECRET), "j")
    found = estate(group("db", plain("pwd", Dev=SECRET)), FoundJob("j", uses={"db": ["pwd"]}), overrides=[copy])
    add_keys(folder, "Dev")
    bring(folder, found, seal=True)
    set_sealed(folder, "Dev", "environments/Dev/jobs/j.yaml", "db.pwd", "own-Zq8")

    assert findings(again(folder, found, overwrite=True)) == [("sealed-differs", "Dev", "db.pwd")]
    assert opened(folder, "Dev", job="j") == {"pwd": "own-Zq8"}


def test_a_resealed_password_is_still_the_imports(sealed):
    sealed.ok("secret", "keygen", "--env", "Dev", "-o", sealed.root.parent / "second.key", env=KEYS)
    sealed.ok("secret", "reseal", "--env", "Dev", env=KEYS)

    again(sealed, database("changed-Zq8"), overwrite=True)

    assert opened(sealed, "Dev")["pwd"] == "changed-Zq8"


@pytest.mark.parametrize("own", ["{env: MINE}", "{vault: secret/db#pwd}", "{aws: db#pwd}", "{ssm: /db/pwd}"])
def test_a_reference_that_a_person_wrote_is_not_sealed_over(folder, own):
    found = estate(group("db", plain("pwd", Dev=SECRET)))
    bring(folder, found)
    folder.write({DEV: f"pwd: {own}\n"})

    for flags in ({}, {"seal": True}):
        assert findings(bring(folder, found, **flags)) == [("kept", "", "db.pwd")]
        assert folder.text(DEV) == f"pwd: {own}\n"


def defaults(password, **values):
    pwd, url = plain("pwd", **values), plain("url")
    pwd.default, url.default = value(password), value(f"ftp://u:{SECRET}@h")
    return estate(group("db", pwd, url, plain("a", Dev="1", Prod="2")))


@pytest.mark.parametrize("is_second", [False, True])
def test_a_defaults_password_is_sealed_for_each_environment(folder, is_second):
    if is_second:
        bring(folder, defaults(SECRET))
    add_keys(folder, "Dev", "Prod")

    report = bring(folder, defaults(SECRET), seal=True)
    written = folder.tree()

    assert {secret.state for secret in report.secrets} == {"sealed"}
    assert opened(folder, "Prod") == {"pwd": SECRET, "url": f"ftp://u:{SECRET}@h", "a": "2"}
    later = again(folder, defaults(SECRET), overwrite=True)
    assert (folder.tree(), findings(later), {secret.state for secret in later.secrets}) == (written, [], {"sealed"})
    again(folder, defaults(SECRET, Prod="own-Zq8"))
    assert [opened(folder, name)["pwd"] for name in ("Dev", "Prod")] == [SECRET, "own-Zq8"]
    for password in ("changed-Zq8", ""):
        assert again(folder, defaults(password)).kept
        again(folder, defaults(password), overwrite=True)
        assert [opened(folder, name)["pwd"] for name in ("Dev", "Prod")] == [password, "own-Zq8"]


def test_two_customers_get_their_own_sealed_texts(folder):
    overrides = [FoundOverride("Dev", "db", "pwd", value(SECRET), customer=name) for name in "ab"]
    add_keys(folder, "Dev")

    report = bring(folder, estate(group("db", plain("pwd", Dev="other-Zq8")), overrides=overrides), seal=True)

    assert len(report.secrets) == 3 and opened(folder, "Dev", customer="b") == {"pwd": SECRET}


def test_the_command_suggests_sealing_and_keeps_it_apart_from_vault(folder):
    (source := folder.root.parent / "Dev.properties").write_text(f"password={SECRET}\n")
    [suggested] = re.findall(r"ctx (import .* --seal)$", folder.ok("import", "properties", source).err, re.MULTILINE)
    add_keys(folder, "Dev")

    assert folder.run(*shlex.split(suggested), "--vault-prefix", "secret/etl").status == 2
    assert "The files hold 1 sealed password" in folder.ok(*shlex.split(suggested)).err
    assert opened(folder, "Dev") == {"password": SECRET}
