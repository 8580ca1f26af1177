"""Profiles, references and mistakes in the properties and dotenv files that are imported."""

import pytest

SECRET = "hunter2-Zq8"
ON = "#---\nspring.config.activate.on-profile="
PROFILES = f"host=shared\nsize=1\n{ON}dev\nhost=dev\n{ON}prod\nhost=prod\nonly=prod\n"


def bring(folder, kind, text, *flags, file="application.conf", environment="dev"):
    (source := folder.root.parent / file).write_text(text)
    return folder.run("import", kind, source, f"--env={environment}", *flags)


def exported(folder, environment="dev", **environ):
    lines = folder.ok("export", f"--env={environment}", "--format=docker", "--reveal", env=environ).out.splitlines()
    return dict(line.split("=", 1) for line in lines)


@pytest.mark.parametrize(
    ("text", "environment", "host"),
    [
        pytest.param(PROFILES, "dev", "dev", id="not-the-last"),
        pytest.param(PROFILES, "Dev", "dev", id="other-case"),
        pytest.param(PROFILES, "default", "shared", id="no-profile"),
        pytest.param(PROFILES.replace("#---", "!---"), "dev", "dev", id="other-comment-mark"),
        pytest.param(PROFILES.replace("config.activate.on-profile", "profiles"), "dev", "dev", id="before-boot-2.4"),
        pytest.param(PROFILES.replace("=dev", "=test, dev", 1), "dev", "dev", id="list"),
        pytest.param(PROFILES.replace("=dev", "=!prod", 1), "qa", "dev", id="negation"),
        pytest.param(PROFILES.replace("=dev", "=(qa | dev) & !eu", 1), "dev", "dev", id="expression"),
        pytest.param(PROFILES.replace("=dev", "=dev & eu", 1), "dev", "shared", id="expression-that-fails"),
        pytest.param(PROFILES.replace("host=prod", "#---\n# Hosts\n#---\nhost=prod"), "dev", "dev", id="ruled-comment"),
        pytest.param(PROFILES + "#---\nhost=last", "dev", "last", id="shared-part-at-the-end"),
    ],
)
def test_an_environment_gets_the_parts_of_its_profile(folder, text, environment, host):
    assert bring(folder, "properties", text, environment=environment).status == 0
    assert exported(folder, environment) == {"host": host, "size": "1"}


def test_a_profile_brings_the_parts_of_its_group(folder):
    bring(folder, "properties", "spring.profiles.group.live=prod\n" + PROFILES, environment="live")
    assert exported(folder, "live")["host"] == "prod"


@pytest.mark.parametrize(
    ("kind", "file", "text", "advice"),
    [
        pytest.param("properties", "f", PROFILES.replace("=dev", "=test"), "--env prod", id="unknown-profile"),
        pytest.param("properties", "f", PROFILES.replace("#---\n", ""), "only #---", id="parts-run-together"),
        pytest.param("properties", "f", f"{ON}a & b | dev\nx=1", "file of its own", id="bad-expression"),
        pytest.param(
            "properties", "f", "a=1\n#---\nspring.config.activate.on-cloud-platform=kubernetes", "Remove", id="cloud"
        ),
        pytest.param("properties", "f", f"db:\n  # note\n  password: {SECRET}\n", "ctx import yaml", id="nested-yaml"),
        pytest.param("properties", "f", "---\nhosts:\n- a\n", "ctx import yaml", id="yaml-list"),
        pytest.param("properties", "f.yml", 'a: "x"', "ctx import yaml", id="flat-yaml"),
        pytest.param("properties", "f", '{\n"a": 1}', "ctx import json", id="json"),
        pytest.param("properties", "f.toml", 'a = "x"', "ctx import toml", id="toml"),
        pytest.param("properties", "f", "a/type=javax.sql.DataSource", "ctx import jndi", id="data-sources"),
        pytest.param("properties", "f", '{"variables": []}', "ctx import hop", id="hop"),
        pytest.param("properties", "f", "name,dev\na,1\n", "ctx import csv", id="sheet"),
        pytest.param("properties", "f", "export A=1\n", "ctx import dotenv", id="dotenv"),
        pytest.param("properties", "f", "[dev]\na=1\n[prod]\na=2", "file of its own", id="ini"),
        pytest.param("dotenv", "f", "[dev]\na=1\n[prod]\na=2", "file of its own", id="ini-as-dotenv"),
        pytest.param("dotenv", "f", "A=ENC[AES256_GCM,data:eA==,iv:aXY=,tag:dGFn,type:str]", "sops decrypt", id="sops"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(folder, kind, file, text, advice):
    result = bring(folder, kind, text, file=file)

    assert (result.status, folder.tree()) == (1, {})
    assert advice in result.err
    assert SECRET not in result.err


@pytest.mark.parametrize(
    ("kind", "text", "unset", "given"),
    [
        pytest.param("properties", "v=jdbc:pg://${h}/$x\nh=db", "jdbc:pg://db/$x", "jdbc:pg://db/$x", id="later-entry"),
        pytest.param("properties", "h=db\nv=${h:other}", "db", "db", id="entry-beats-the-default"),
        pytest.param("properties", "v=${PORT:8080}", "8080", "99", id="default"),
        pytest.param("properties", "v=${PORT:}", "", "99", id="empty-default"),
        pytest.param("properties", "PORT=${PORT:8080}\nv=${PORT}", "8080", "99", id="own-name"),
        pytest.param("properties", "v=h:${PORT:080}/${PORT:2}", "h:080/2", "h:99/99", id="defaults-inside-text"),
        pytest.param("properties", "v=${PORT}", None, "99", id="no-default"),
        pytest.param("dotenv", "BASE=/srv\nv=$BASE/in", "/srv/in", "/srv/in", id="bare-name"),
        pytest.param("dotenv", "v=$PORT/in", None, "99/in", id="bare-os-variable"),
        pytest.param("dotenv", "BASE=/srv\nv='$BASE/in'", "$BASE/in", "$BASE/in", id="single-quotes"),
        pytest.param("dotenv", "v=${PORT:-8080}", "8080", "99", id="shell-default"),
        pytest.param("dotenv", "v=${PORT-8080}", "8080", "99", id="shell-default-without-colon"),
        pytest.param("dotenv", 'v="h:${PORT:-8080}"', "h:8080", "h:99", id="shell-default-inside-text"),
    ],
)
def test_references_give_what_they_gave(folder, kind, text, unset, given):
    report = bring(folder, kind, text, "--format=json").json
    written = folder.tree()

    assert report["to_do"] == []
    assert exported(folder, PORT="99")["v"] == given
    assert exported(folder, PORT="99").keys() == {line.partition("=")[0] for line in text.splitlines()}
    assert folder.run("get", "v", "--env=dev", env={"PORT": None}).out == ("" if unset is None else f"{unset}\n")
    assert (bring(folder, kind, text).status, folder.tree()) == (0, written)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("properties", "${user.home}/in"),
        ("properties", "${A:${B}}"),
        ("properties", "${N:-1}"),
        ("properties", "${v}"),
        ("dotenv", "$base"),
        ("dotenv", "$(date)"),
        ("dotenv", "${A:?needed}"),
        ("dotenv", "${A:-${B}}"),
    ],
)
def test_what_cannot_be_followed_is_kept_and_reported(folder, kind, value):
    assert [finding["line"] for finding in bring(folder, kind, f"a=1\nv={value}", "--format=json").json["to_do"]] == [2]
    assert exported(folder)["v"] == value


def test_a_value_that_the_application_would_decrypt_is_reported(folder):
    assert "Jasypt" in bring(folder, "properties", "v=ENC(eHl6)").both


@pytest.mark.parametrize(
    ("line", "value"),
    [
        pytest.param(f"password=${{GIVEN:{SECRET}}}", "s3cret-now", id="whole"),
        pytest.param(f"v=${{GIVEN:ftp://u:{SECRET}@h}}", "s3cret-now", id="url-as-the-default"),
        pytest.param(f"v=ftp://u:${{GIVEN:{SECRET}}}@h", "ftp://u:s3cret-now@h", id="inside-a-url"),
        pytest.param(f"v=${{DB_PASSWORD:{SECRET}}}", "s3cret-now", id="named-only-by-the-os-variable"),
    ],
)
def test_a_default_that_is_a_secret_is_left_out_and_reported(folder, line, value):
    result = bring(folder, "properties", line)
    environ = dict.fromkeys(("GIVEN", "DB_PASSWORD"), "s3cret-now")

    assert "is left out" in result.both
    assert SECRET not in str((result, folder.tree()))
    assert [*exported(folder, **environ).values()] == [value]
    assert "s3cret-now" not in folder.ok("export", "--env=dev", env=environ).out


@pytest.mark.parametrize(("kind", "line"), [("properties", "hosts[0]=x"), ("dotenv", f"{SECRET}!=")])
def test_a_name_that_cannot_be_a_variable_is_reported_and_the_rest_is_imported(folder, kind, line):
    result = bring(folder, kind, f"a=1\n{line}")

    assert "application.conf:2" in result.both
    assert SECRET not in result.both
    assert exported(folder) == {"a": "1"}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        pytest.param("dotenv", 'DIR="D:\\bin\\tools"', id="escapes"),
        pytest.param("properties", "out=C:\\\\out\\\nport=7", id="swallowed-line"),
        pytest.param("properties", f"out=C:\\\\out\\\ndb.token={SECRET}", id="swallowed-secret"),
    ],
)
def test_a_lost_backslash_is_a_finding(folder, kind, text):
    result = bring(folder, kind, text)

    assert (result.status, "backslash" in result.both) == (0, True)
    assert SECRET not in str((result, folder.tree()))
