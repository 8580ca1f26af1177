"""`ctx diff Env file:PATH` compares by type, and shows no secret of either side."""

import pytest

SCHEMA = """
variables:
  pool: {type: int, default: 10}
  zip: {default: "010"}
  day: {type: datetime, default: "2026-01-02 00:00:00"}
  limit: {type: int, required: false}
  login: {default: {vault: "secret/db#login"}}
"""
SAME = "pool=010\nzip=010\nday=dd/MM/yyyy;02/01/2026\nlimit=\nlogin=canary\n"


@pytest.fixture
def estate(folder):
    return folder.write({"schemas/db.yaml": SCHEMA, "environments/Prod.yaml": "", "old.properties": SAME})


def changes(estate, *arguments, env=None):
    result = estate.run("diff", *arguments, "--format=json", "--exit-code", env=env)
    assert "canary" not in result.both
    assert result.status == bool(result.json["changes"])
    return {change["variable"]: (change["kind"], change["old"], change["new"]) for change in result.json["changes"]}


def test_the_same_values_in_other_notations_are_no_difference(estate):
    result = estate.ok("diff", "Prod", "file:old.properties", "--exit-code")

    assert "No differences." in result.out
    assert "1 secret not compared: db.login" in result.err


def test_differences_show_from_either_side(estate):
    estate.write({"old.properties": "pool=ten\nzip=10\nday=2026-01-02 00:00:00\nextra=1\n"})

    assert changes(estate, "Prod", "file:old.properties") == {
        "db.pool": ("changed", 10, "ten"),
        "db.zip": ("changed", "010", "10"),
        "db.login": ("removed", "vault:secret/db#login", None),
        "extra": ("added", None, "1"),
    }
    assert changes(estate, "file:old.properties", "Prod")["extra"] == ("removed", "1", None)


@pytest.mark.parametrize("output", ["table", "markdown", "html", "json"])
def test_secrets_of_the_file_are_masked(estate, output):
    estate.write({"old.properties": SAME + "ftp_pwd=canary\nzip=x://u:canary@h\nkey=\ncanary1\ncanary2==\n"})

    result = estate.ok("diff", "Prod", "file:old.properties", "--format", output)

    assert "pwd" in result.out
    assert "canary" not in result.both


def test_an_os_variable_is_compared_but_not_shown(estate):
    estate.write({"environments/Prod/db.yaml": "zip: {env: ZIP}\npool: {env: POOL}"})
    sides = "Prod", "file:old.properties"

    assert changes(estate, *sides, env={"ZIP": "010", "POOL": "10"}) == {}
    assert changes(estate, *sides, env={"ZIP": "canary", "POOL": "canary"})["db.zip"] == ("changed", "env:ZIP", "010")
    assert list(changes(estate, *sides, env={"POOL": "10"})) == ["db.zip"]


def test_a_job_is_compared_under_its_own_names(estate):
    estate.write(
        {
            "schemas/jobs/load.yaml": "uses: [{group: db, prefix: db_, variables: [pool]}]",
            "environments/Prod/customers/acme.yaml": "db.pool: 3",
            "context.txt": "db_pool;3\n",
        }
    )

    assert changes(estate, "Prod", "file:context.txt", "--job=load") == {"db.pool": ("changed", 10, "3")}
    assert changes(estate, "file:context.txt", "--env=Prod", "--job=load", "--customer=acme") == {}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        pytest.param(["file:old.properties"], 2, id="no-environment"),
        pytest.param(["file:a", "file:b", "--env=Prod"], 2, id="two-files"),
        pytest.param(["Prod", "Prod", "--group=db"], 2, id="group-without-a-file"),
        pytest.param(["Prod", "file:nowhere"], 1, id="missing-file"),
    ],
)
def test_what_cannot_be_compared_is_refused(estate, arguments, status):
    result = estate.run("diff", *arguments)

    assert (result.status, result.out) == (status, "")


def test_the_text_around_a_password_is_compared(estate):
    urls = '  host: {default: h1}\n  user: {default: {template: "u:${login}"}}\n'
    estate.write({"schemas/db.yaml": SCHEMA + urls + '  url: {default: {template: "x://${user}@${host}/d"}}'})

    def against(url):
        estate.write({"old.properties": f"{SAME}host=h1\nuser=u:canary\nurl={url}\n"})
        return changes(estate, "Prod", "file:old.properties")

    assert against("x://u:canary@@h1/d") == {}
    assert list(against("x://other:canary@h1/d")) == ["db.url"]
    assert against("x://u:canary@h2/d") == {"db.url": ("changed", "x://u:${vault:secret/db#login}@h1/d", "********")}


def test_a_masked_difference_is_still_reported(estate):
    estate.write({"schemas/db.yaml": SCHEMA + "  pwd: {default: a}", "old.properties": SAME + "pwd=canary"})

    said = estate.ok("diff", "Prod", "file:old.properties").out

    assert "masked on both sides" in said and "not compared without --job" in said
