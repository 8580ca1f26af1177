"""`ctx verify` passes after an import, and fails after any one change of the source."""

import json
import shutil

import pytest

from tests.support.shared import shared
from tests.support.talend import group, job, project, save, settings, variable

CIPHERTEXT = "enc:system.encryption.key.v1:AAAA"
CANARY = "Canary4711x"
DATABASE = {
    "host": ("db", "String"),
    "port": ("5432", "Integer"),
    "rate": ("1.50", "BigDecimal"),
    "since": ("2021-06-13 13:19:56", "Date"),
    "verbose": ("", "Boolean"),
    "limit": ("", "Integer"),
    "password": (CIPHERTEXT, "Password"),
    "api_key": (CANARY, "String"),
    "url": (f"jdbc:postgresql://db/shop?password={CANARY}", "String"),
}


def entries(link="", **changes):
    """Return the variables of the group `db`. A change is a text, a text with a type, or None to drop the variable."""
    merged = DATABASE | {n: (new, DATABASE[n][1]) if isinstance(new, str) else new for n, new in changes.items()}
    return [variable(name, *declared, group=link) for name, declared in merged.items() if declared]


def orders(default="DEV", body="", **production):
    own = [variable("batch", "10", "Integer")]
    contexts = {"DEV": entries("db", host="localhost") + own, "PRD": entries("db", **production) + own}
    return job("orders", contexts, default, body)


def stock(**changes):
    return job("stock", {"DEV": entries("db", **{"host": "localhost"} | changes)})


def spare(**values):
    return group("spare", {"DEV": [variable(name, text) for name, text in values.items()]})


SHOP = (
    project("SHOP")
    | group("db", {"DEV": entries(host="localhost"), "PRD": entries()})
    | spare(folder="/in", mode="a")
    | orders()
    | stock()
)


def without(files, label):
    return {name: text for name, text in files.items() if f"/{label}_" not in name}


def source(folder, files):
    shutil.rmtree(root := folder.root.parent / "source", ignore_errors=True)
    return save(root, files)


def differences(folder, files, *options):
    result = folder.run("verify", source(folder, files), *options, "--format", "json")
    text = folder.run("verify", source(folder, files), *options)
    assert CANARY not in result.both + text.both
    assert result.status == text.status == (0 if result.json["same"] else 1)
    assert ("The same" in text.both) == result.json["same"]
    return [(found["kind"], found["name"]) for found in result.json["differences"]]


@pytest.fixture
def shop(folder):
    folder.ok("import", "talend", source(folder, SHOP), "--map", "PRD=Production")
    return folder


def test_an_import_is_the_same_as_its_source(shop):
    found = shop.ok("verify", source(shop, SHOP), "--format", "json").json

    assert (found["environments"], found["jobs"]) == (["DEV", "Production"], ["orders", "stock"])
    # Each of four contexts of jobs and two of the group has six plain values and three secrets.
    assert found["compared"] == 6 * 6 + 2 + 2
    assert found["not_compared"] == {"sealed": 0, "secrets": 6 * 3, "references": 0, "invalid_names": 0}
    assert "Could not compare 18 secrets" in shop.ok("verify", source(shop, SHOP)).err


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        pytest.param({"host": "db2"}, "host", id="text"),
        pytest.param({"host": "db "}, "host", id="trailing-space"),
        pytest.param({"port": "5433"}, "port", id="number"),
        pytest.param({"port": ""}, "port", id="now-null"),
        pytest.param({"limit": "0"}, "limit", id="was-null"),
        pytest.param({"rate": "1.5"}, "rate", id="digits-of-a-decimal"),
        pytest.param({"since": "2021-06-13 13:19:57"}, "since", id="date"),
        pytest.param({"verbose": "true"}, "verbose", id="bool"),
        pytest.param({"password": ""}, "password", id="emptied-password"),
        pytest.param({"url": f"jdbc:postgresql://db2/shop?password={CANARY}"}, "url", id="before-a-password"),
        pytest.param({"url": f"jdbc:postgresql://db/shop?password={CANARY}&ssl=false"}, "url", id="after-a-password"),
        pytest.param({"host": f"db;password={CANARY}"}, "host", id="gains-a-password"),
        pytest.param({"host": f"x{CANARY}"}, "host", id="repeats-a-password"),
    ],
)
def test_one_changed_value_is_found(shop, changes, name):
    assert differences(shop, SHOP | orders(**changes)) == [("changed", name)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param(SHOP | stock(extra=("", "Integer")), ("only-in-source", "extra"), id="new-null-variable"),
        pytest.param(SHOP | stock(limit=None), ("only-in-workspace", "limit"), id="removed-null-variable"),
        pytest.param(SHOP | stock(host=(CIPHERTEXT, "Password")), ("not-secret", "host"), id="now-a-password"),
        pytest.param(SHOP | job("new", {"DEV": []}), ("only-in-source", "new"), id="new-job"),
        pytest.param(without(SHOP, "stock"), ("only-in-workspace", "stock"), id="removed-job"),
        pytest.param(SHOP | spare(folder="/out", mode="a"), ("changed", "folder"), id="value-of-an-unused-group"),
        pytest.param(SHOP | spare(folder="/in"), ("only-in-workspace", "mode"), id="removed-from-an-unused-group"),
        pytest.param(SHOP | spare(folder="/in", mode="a", n="1"), ("only-in-source", "n"), id="new-in-an-unused-group"),
        pytest.param(
            SHOP | job("stock", {"DEV": entries("db", host="localhost"), "QA": entries("db")}),
            ("only-in-source", "QA"),
            id="new-environment",
        ),
        pytest.param(
            SHOP | job("orders", {"DEV": [*entries("db", host="localhost"), variable("batch", "10", "Integer")]}),
            ("changed", "host"),
            id="job-loses-an-environment",
        ),
    ],
)
def test_one_changed_variable_job_or_environment_is_found(shop, files, expected):
    assert differences(shop, files) == [expected]


@pytest.mark.parametrize(
    "commands",
    [
        pytest.param(["rename group db warehouse", "rename group spare db"], id="groups"),
        pytest.param(["rename variable db.host server", "rename variable spare.folder inbox"], id="variables"),
        pytest.param(["rename job orders sales", "rename job stock orders"], id="jobs"),
        pytest.param(["env rename Production Live", "env rename DEV Development"], id="environments"),
        pytest.param(["move db.host db.url spare.folder --to other", "move batch --job orders --to other"], id="move"),
        pytest.param(["merge db spare --into all", "tidy --apply"], id="merge-and-tidy"),
    ],
)
def test_a_refactoring_makes_no_difference_and_hides_none(shop, commands):
    for command in commands:
        shop.ok(*command.split())

    assert differences(shop, SHOP) == []
    assert differences(shop, SHOP | orders(host="db2")) == [("changed", "host")]
    assert differences(shop, SHOP | spare(folder="/out", mode="a")) == [("changed", "folder")]
    assert differences(shop, without(SHOP, "stock"))[0][0] == "only-in-workspace"


def test_groups_with_different_values_can_be_merged(folder):
    files = {}
    for name in ("north", "south"):
        files |= group(name, {"DEV": [variable("host", name)]})
        files |= job(f"load_{name}", {"DEV": [variable("host", name, group=name)]})
    folder.ok("import", "talend", source(folder, files))

    folder.ok("merge", "south", "--into", "north")

    assert differences(folder, files) == []


def test_a_renamed_export_differs_until_the_source_follows(shop):
    shop.ok("rename", "variable", "db.host", "server", "--rename-export")
    renamed = {name: text.replace('name="host"', 'name="server"') for name, text in SHOP.items()}

    assert differences(shop, SHOP) == [("only-in-source", "host"), ("only-in-workspace", "server")]
    assert differences(shop, renamed) == []


def test_a_password_that_changed_everywhere_cannot_be_seen(shop):
    assert differences(shop, {name: text.replace(CANARY, "Other4712y") for name, text in SHOP.items()}) == []


@pytest.mark.parametrize("change", [{"api_key": "other"}, {"url": "jdbc:postgresql://db/shop?password=other"}])
def test_two_passwords_behind_one_reference_are_a_difference(shop, change):
    assert differences(shop, SHOP | orders(**change)) == [("shared-reference", "api_key"), ("shared-reference", "url")]


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        pytest.param("{env: DEV_KEY}", [("shared-reference", "api_key")], id="named-after-one-environment"),
        pytest.param("{env: KEY}", [], id="each-runner-has-its-own"),
    ],
)
def test_environments_with_different_passwords_and_one_reference(folder, reference, expected):
    files = job("orders", {name: [variable("api_key", name + CANARY), variable("n", "1")] for name in ("DEV", "PRD")})
    folder.ok("import", "talend", source(folder, files))
    folder.ok("set", f"api_key={reference}", "--job", "orders", "--env", "DEV", "--env", "PRD")

    assert differences(folder, files) == expected


def test_a_reference_in_place_of_plain_text_is_a_difference_and_is_not_read(shop):
    shop.ok("set", "db.host={env: DB_HOST}", "--env", "Production")

    result = shop.run("verify", source(shop, SHOP), env={"DB_HOST": "db"})

    assert result.out.startswith("Plain text in the source, but a reference in the workspace: host")
    assert differences(shop, SHOP) == [("not-plain", "host")]


def test_an_edit_in_the_workspace_is_found_with_its_line(shop):
    shop.ok("set", "db.host=db2", "--env", "Production")

    result = shop.run("verify", source(shop, SHOP))

    assert result.status == 1
    assert result.out.startswith(
        "host is db in the source, and db2 in the workspace\n"
        "  In Production; job orders; group db; environments/Production/db.yaml:"
    )


def test_a_context_that_a_job_would_be_refused_is_a_difference(shop):
    (shop.root / "environments/Production/db.yaml").write_text("")

    assert "invalid" in dict(differences(shop, SHOP))


def test_many_differences_fit_a_screen(folder):
    def estate(host, count):
        jobs = [job(f"job{n}", {"DEV": [variable("host", host), variable(f"own{n}", host)]}) for n in range(count)]
        return {name: text for files in jobs for name, text in files.items()}

    folder.ok("import", "talend", source(folder, estate("a", 30)))

    lines = folder.run("verify", source(folder, estate("b", 60))).both.splitlines()

    assert len(lines) <= 24
    assert lines[0].startswith("Only the source has the jobs job30, job31, job32, job33 and 26 more")
    assert "  In DEV; 30 jobs (job0, job1 and 28 more)" in lines
    assert lines[-1].startswith("61 differences")


def test_what_the_workspace_has_from_elsewhere_is_listed_but_is_no_difference(shop):
    shop.write({"schemas/jobs/report.yaml": "variables: {size: {default: 1}}\n", "environments/QA.yaml": ""})

    found = shop.ok("verify", source(shop, SHOP), "--format", "json").json

    assert found["others"] == {"environments": ["QA"], "jobs": ["report"]}


def test_an_environment_that_left_the_source_is_a_difference(folder):
    contexts = {"DEV": [variable("host", "a")], "PRD": [variable("host", "b")]}
    folder.ok("import", "talend", source(folder, job("orders", contexts)))
    smaller = job("orders", {"DEV": contexts["DEV"]})

    assert differences(folder, smaller) == [("only-in-workspace", "PRD")]
    assert differences(folder, smaller, "--only-env", "DEV") == []


def test_a_workspace_that_was_never_imported_needs_only_the_same_contexts(folder):
    folder.write(
        {
            "schemas/jobs/orders.yaml": "uses: [{group: all, prefix: db_}]\n",
            "schemas/all.yaml": "variables: {port: {type: port}, url: {default: {template: 'db:${port}'}}}\n",
            "environments/Production/all.yaml": "port: 1\n",
        }
    )
    values = [("db_port", "1", "Integer"), ("db_url", "db:1", "String")]
    files = group("db", {"PRD": [variable(*v) for v in values]})
    files |= job("orders", {"PRD": [variable(*v, "db") for v in values]})

    assert differences(folder, files, "--map", "PRD=Production") == []
    assert differences(folder, files) == [("only-in-source", "PRD"), ("only-in-workspace", "Production")]


def test_a_merge_of_environments_is_remembered(folder):
    files = job("orders", {"dev": [variable("host", "a")], "DEV2": [variable("host", "b")], "PRD": []})
    files |= job("other", {"dev": [variable("host", "c")]})
    options = "--map", "DEV2=dev", "--prefer", "DEV2", "--only-job", "ord*", "--only-env", "dev*"
    folder.ok("import", "talend", source(folder, files), *options)

    assert differences(folder, files, *options[4:]) == []
    assert differences(folder, files, *options[4:], "--prefer", "dev") == [("changed", "host")]


def loading(path, **options):
    flags = dict.fromkeys(("IMPLICIT_TCONTEXTLOAD", "FROM_FILE_FLAG_IMPLICIT_CONTEXT"), "true")
    return SHOP | orders(body=settings(**flags, **options, IMPLICIT_TCONTEXTLOAD_FILE=f'"{path}"'))


def test_a_changed_implicit_load_is_a_difference(folder):
    folder.ok("import", "talend", source(folder, loading("/etc/a.txt")))

    assert differences(folder, loading("/etc/a.txt")) == []
    assert differences(folder, loading("/etc/b.txt")) == [("changed", "load")]
    assert differences(folder, loading("/etc/a.txt", FIELDSEPARATOR='"="')) == [("changed", "load")]
    assert differences(folder, SHOP) == [("only-in-workspace", "load")]


def test_an_implicit_load_that_was_switched_on_is_a_difference(shop):
    assert differences(shop, loading("/etc/a.txt")) == [("only-in-source", "load")]


def test_a_build_without_items_is_read_with_the_workspaces_types(shop):
    text = (
        "host=db\nport=5432\nrate=1.50\nsince=yyyy-MM-dd HH:mm:ss;2021-06-13 13:19:56\nverbose=\nlimit=\nbatch=10\n"
        f"password=enc:routine.encryption.key.v1:AAAA\napi_key={CANARY}\n"
        f"url=jdbc:postgresql://db/shop?password={CANARY}\n"
    )
    name, only = "orders/shop/orders_0_1/contexts/PRD.properties", ("--only-job", "orders", "--only-env", "Production")

    shop.write({(schema := "schemas/jobs/orders.yaml"): shop.text(schema) + "load: [/etc/a.txt]\n"})

    assert differences(shop, {name: text}, *only) == []
    assert differences(shop, {name: text.replace("limit=", "limit=1")}, *only) == [("changed", "limit")]


KETTLE = {
    "kettle.properties": "HOME=/etl\nIN=${HOME}/in$\nLOG=${Internal.Job.Name}.log\n"
    f"TOKEN={CANARY}\nGET=x/${{TOKEN}}\n",
    "load.kjb": "<job><parameters><parameter><name>DAY</name><default_value>1</default_value></parameter></parameters>"
    "<entries><entry><sql>${IN} ${LOG} ${GET}</sql></entry></entries></job>",
}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param("", "", [], id="unchanged"),
        pytest.param("/etl", "/opt", [("changed", "IN"), ("changed", "HOME")], id="input-of-a-template"),
        pytest.param(".log", ".txt", [("changed", "LOG")], id="left-for-the-engine"),
        pytest.param("{TOKEN}", "{TOKEN}/y", [("changed", "GET")], id="after-a-secret"),
        pytest.param(">1<", ">2<", [("changed", "DAY")], id="default-of-a-parameter"),
        pytest.param("${IN} ", "${IN} ${HOME} ", [("only-in-source", "HOME")], id="job-needs-another"),
    ],
)
def test_kettle(folder, old, new, expected):
    folder.ok("import", "kettle", source(folder, KETTLE), "--env", "Test")

    changed = {name: text.replace(old, new) for name, text in KETTLE.items()}

    assert differences(folder, changed, "--env", "Test") == expected


def test_a_reference_that_the_engine_would_no_longer_expand_is_a_difference(folder):
    folder.ok("import", "kettle", source(folder, KETTLE))
    folder.write({"schemas/kettle.yaml": folder.text("schemas/kettle.yaml").replace("raw: true", "raw: false")})

    assert differences(folder, KETTLE) == [("changed", "LOG")]


@pytest.mark.parametrize(
    ("engine", "name", "text", "changed"),
    [
        pytest.param(
            "kettle",
            "simple-jndi/jdbc.properties",
            f"Sales/type=javax.sql.DataSource\nSales/url=jdbc:postgresql://db1/sales\nSales/password={CANARY}\n",
            ["host", "url"],
            id="data-sources",
        ),
        pytest.param("talend", "prod.txt", "host;db1\nport;5432\n", ["host"], id="implicit-load-file"),
    ],
)
def test_files_of_values_beside_the_jobs(folder, engine, name, text, changed):
    folder.ok("import", engine, source(folder, {name: text}))
    options = ["--engine", engine] if engine == "talend" else []

    assert differences(folder, {name: text}, *options) == []
    assert differences(folder, {name: text.replace("db1", "db2")}, *options) == [("changed", n) for n in changed]


def test_hop_environments_without_jobs(folder):
    def files(host):
        hosts = {"dev": "a", "prod": host}
        return {f"{e}-config.json": json.dumps({"variables": [{"name": "HOST", "value": h}]}) for e, h in hosts.items()}

    folder.ok("import", "hop", source(folder, files("b")))

    assert differences(folder, files("b")) == []
    assert differences(folder, files("c")) == [("changed", "HOST")]
    folder.ok("verify", source(folder, files("b")) / "prod-config.json")


def test_a_folder_of_two_engines_needs_a_choice_unless_one_was_imported(shop, tmp_path):
    assert differences(shop, SHOP | KETTLE) == []
    shop.ok("import", "kettle", source(shop, KETTLE), "--env", "Test")

    assert "--engine" in shop.run("verify", source(shop, SHOP | KETTLE)).err
    assert differences(shop, SHOP | KETTLE, "--engine", "talend") == []
    assert differences(shop, SHOP | KETTLE, "--engine", "kettle", "--env", "Test") == []


@pytest.mark.parametrize(
    "variables", [pytest.param([], id="none"), pytest.param([variable("pw", CIPHERTEXT, "Password")], id="a-secret")]
)
def test_it_is_not_called_the_same_if_no_value_was_compared(folder, variables):
    folder.ok("import", "talend", path := source(folder, job("idle", {"DEV": variables})))

    assert folder.ok("verify", path, "--format", "json").json["same"] is None
    assert "no value could be compared" in folder.ok("verify", path).err


def test_a_source_without_jobs_or_values_is_refused(folder):
    folder.ok("init")

    result = folder.run("verify", source(folder, group("empty", {"DEV": []})), "--env", "Test")

    assert result.status == 1
    assert "Nothing could be compared" in result.err


def test_a_job_whose_item_is_missing_is_named(shop):
    files = SHOP | {name: text for name, text in job("lost", {"DEV": []}).items() if name.endswith(".properties")}

    assert 'The job "lost" is described' in shop.ok("verify", source(shop, files)).err


def test_an_unknown_source_is_refused(shop):
    assert "no files of Talend, Kettle or Hop" in shop.run("verify", source(shop, {"a.txt": "a"})).err


@pytest.mark.parametrize(
    ("engine", "sample"),
    [
        *(("talend", f"talend/{name}") for name in ("build-7.2", "connection-8.0", "implicit-8.0", "versions-7.1")),
        ("kettle", "pentaho"),
        ("hop", "hop"),
    ],
)
def test_real_sources(folder, engine, sample):
    folder.ok("import", engine, path := shared(f"samples/{sample}"))

    assert folder.ok("verify", path, "--format", "json").json["compared"]


def test_sealed_passwords_are_compared_if_there_is_a_key(shop):
    keys = [shop.root.parent / f"{name}.key" for name in ("DEV", "Production")]
    for key in keys:
        shop.ok("secret", "keygen", "--env", key.stem, "-o", key)
    shop.ok("import", "talend", source(shop, SHOP), "--seal")
    shop.ok("secret", "set", "db.password", "--env", "DEV", stdin="given")
    both = {"CTX_AGE_KEY": "".join(key.read_text() for key in keys)}

    for environ, unopened in ((both, 0), ({"CTX_AGE_KEY_FILE": str(keys[0])}, 6), ({}, 12)):
        found = shop.ok("verify", source(shop, SHOP), "--format", "json", env=environ).json
        assert (found["not_compared"]["sealed"], found["not_compared"]["secrets"]) == (unopened, 6)
    assert "Could not compare 12 sealed secrets" in shop.ok("verify", source(shop, SHOP)).err

    changed = SHOP | orders(api_key="Changed4711x", url="jdbc:postgresql://db/shop?password=Changed4711x")
    for output in ("text", "json"):
        result = shop.run("verify", source(shop, changed), "--format", output, env=both)
        assert result.status == 1 and "4711" not in result.out + result.err
    assert [(each["kind"], each["name"]) for each in result.json["differences"]] == [
        ("changed", "api_key"),
        ("changed", "url"),
    ]


def test_a_rollout_that_has_not_ended_is_named(shop):
    shop.ok("rollout", "add", "move", "db.host=db2", "--env", "Production")

    assert "The values of the rollout move are not compared." in shop.ok("verify", source(shop, SHOP)).err
