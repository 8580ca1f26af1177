"""What a job gets from imported JSON, YAML and TOML files."""

import json
from decimal import Decimal

import pytest

from configsvc.importers.structured import layers
from tests.support.import_sources import exported, import_files

SECRET = "hunter2-Zq8"
PROFILES = """
host: shared
url: http://${host}:${PORT:80}
empty:
---
spring.config.activate.on-profile: dev
host: dev
---
spring:
  config.activate.on-profile: [prod, eu]
host: prod
"""


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (
            "json",
            '{"db": {"port": 5432, "id": "7", "tags": ["a,b"]}, "rate": 1.50, "big": 12345678901234567890, "on": true}',
        ),
        ("yaml", "db: {port: 5432, id: '7', tags: ['a,b']}\nrate: 1.50\nbig: 12345678901234567890\non: True"),
        (
            "toml",
            "rate = 1.50\nbig = 12_345_678_901_234_567_890\non = true\n[db]\nport = 5432\nid = '7'\ntags = ['a,b']",
        ),
    ],
)
def test_nested_values_keep_their_types_and_digits(folder, kind, text):
    import_files(folder, kind, {f"prod.{kind}": text}, *["--flatten"] * (kind == "json"))
    values = exported(folder, "prod")

    assert values == {
        "db.port": 5432,
        "db.id": "7",
        "db.tags": ["a,b"],
        "rate": 1.5,
        "big": 12345678901234567890,
        "on": True,
    }
    assert str(values["rate"]) == "1.50"


def test_yaml_text_that_old_readers_convert_stays_text(folder):
    texts = ["NO", "off", "007", "0x1F", "1e3", "12e45678", "12:30", "1_000", "2026-01-02", ".inf", "-0", "${a}"]
    import_files(folder, "yaml", {"prod.yml": "".join(f"v{n}: {text}\n" for n, text in enumerate(texts))})

    assert exported(folder, "prod") == {f"v{n}": text for n, text in enumerate(texts)}


def test_toml_dates_and_special_numbers_are_kept(folder):
    text = "a = 2026-01-02\nb = 2026-01-02T03:04:05.5+02:00\nc = 03:04:00\nd = inf\ne = [{x = 1e-2}]"
    import_files(folder, "toml", {"prod.toml": text})

    assert exported(folder, "prod") == {
        "a": "2026-01-02",
        "b": "2026-01-02T03:04:05.500000+02:00",
        "c": "03:04:00",
        "d": "inf",
        "e": [{"x": Decimal("0.01")}],
    }


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        pytest.param("json", {"dev.json": '{"a": 1, "b": 2}', "prod.json": '{"a": 1, "b": 3}'}, id="a-file-each"),
        pytest.param("yaml", {"default.yml": "a: 1\nb: 0", "dev.yml": "b: 2", "prod.yaml": "b: 3"}, id="shared-file"),
        pytest.param("yaml", {"db.yml": "a: 1", "db-dev.yml": "b: 2", "db-prod.yml": "b: 3"}, id="suffixes"),
        pytest.param("yaml", {"dev/x.yml": "b: 2", "prod/x.yml": "b: 3", "y.yml": "a: 1"}, id="folders-and-groups"),
        pytest.param("toml", {"s.toml": "[default]\na = 1\nb = 2\n[dev]\n[prod]\nB = 3"}, id="dynaconf"),
        pytest.param("toml", {"s.toml": "[global]\na = 1\n[dev]\na = 9\nb = 2\n[prod]\nb = 3"}, id="dynaconf-global"),
        pytest.param("json", {"s.json": '{"a": 1, "dev": {"b": 2}, "prod": {"b": 3}}'}, id="beside-sections"),
        pytest.param("yaml", {"s.yml": "x: &x {a: 1, b: 2}\ndev: *x\nprod: {<<: *x, b: 3}"}, id="rails-anchor"),
        pytest.param("yaml", {"application.yml": "shared: {a: 1}\ndev: {b: 2}\nprod: {b: 3}"}, id="rails-shared"),
        pytest.param(
            "yaml",
            {"application.yml": "a: 1\nb: 0", "application-dev.yml": "b: 2", "application-prod.yml": "b: 3"},
            id="spring",
        ),
        pytest.param(
            "toml",
            {"dev.toml": "a = 1\nb = 2", "prod.toml": "a = 1\nb = 3", "prod.example.toml": "b = 9"},
            id="spare-copy",
        ),
    ],
)
def test_each_layout_gives_each_environment_its_values(folder, kind, files, request):
    report = import_files(folder, kind, files, *["--flatten"] * ("beside-sections" in request.node.name))

    assert report["environments"] == ["dev", "prod"]
    assert (exported(folder, "dev"), exported(folder, "prod")) == ({"a": 1, "b": 2}, {"a": 1, "b": 3})


@pytest.mark.parametrize(
    ("files", "flags", "environments"),
    [
        pytest.param({"blue.yml": "a: 1", "green.yml": "a: 2"}, [], ["blue", "green"], id="unfamiliar-files"),
        pytest.param({"db-blue.yml": "a: 1", "db-prod.yml": "a: 2"}, [], ["blue", "prod"], id="one-familiar-file"),
        pytest.param({"s.yml": "default: {a: 1}\nblue: {b: 2}"}, [], ["blue"], id="beside-default"),
        pytest.param({"s.yml": "blue: {a: 1}\nred: {a: 2}"}, ["--map=red=Red"], ["Red", "blue"], id="mapped"),
        pytest.param({"s.yml": "dev: {a: 1}\nprod: {a: 2}"}, ["--env=Prod"], ["Prod"], id="selected"),
        pytest.param({"config.yml": "local: {a: 1}\nremote: {a: 2}"}, [], ["Default"], id="not-environments"),
        pytest.param({"prod.yml": "default: {a: 1}\nreplica: {a: 2}"}, [], ["prod"], id="databases"),
    ],
)
def test_environments_are_told_from_other_names(folder, files, flags, environments):
    assert import_files(folder, "yaml", files, *flags)["environments"] == environments


def test_a_section_that_others_merge_in_applies_only_to_them(folder):
    text = 'default: &d\n  pool: <%= ENV.fetch("POOL") { 5 }%>\ndev:\n  <<: *d\nprod:\n  host: <%= ENV["HOST"] %>'
    import_files(folder, "yaml", {"database.yml": text})

    assert (exported(folder, "dev"), exported(folder, "dev", POOL="9")) == ({"pool": 5}, {"pool": 9})
    assert exported(folder, "prod", HOST="h") == {"host": "h"}


def test_dynaconfs_marks_and_references_are_followed(folder):
    text = """
        [default]
        tags = ["a"]
        db = {host = "h", port = 1}
        url = "@format {{{this.DB.host}}}/{env[DIR]}"
        [dev]
        dynaconf_merge = true
        tags = ["b"]
        db__port = 2
        [qa]
        db = {host = "q"}
        [prod]
        db = {host = "p", dynaconf_merge = false}
    """
    report = import_files(folder, "toml", {"settings.toml": text})

    assert exported(folder, "dev", DIR="d") == {"tags": ["a", "b"], "db.host": "h", "db.port": 2, "url": "{h}/d"}
    assert exported(folder, "qa", DIR="d") == {"tags": ["a"], "db.host": "q", "db.port": 1, "url": "{q}/d"}
    assert exported(folder, "prod", DIR="d") == {"tags": ["a"], "db.host": "p", "url": "{p}/d"}
    assert [p["environment"] for p in report["suspicious"] if p["code"] == "merged-mapping"] == ["qa"]


def test_each_spring_profile_gets_its_documents(folder):
    assert import_files(folder, "yaml", {"application.yml": PROFILES})["environments"] == ["dev", "eu", "prod"]
    assert exported(folder, "dev") == {"host": "dev", "url": "http://dev:80", "empty": ""}
    assert exported(folder, "prod", PORT="1") == {"host": "prod", "url": "http://prod:1", "empty": ""}


def test_a_profiles_file_is_read_with_the_shared_file(folder):
    files = {"application.yml": PROFILES, "application-dev.yml": "host: own"}
    import_files(folder, "yaml", files, "--env=Test", only="application-dev.yml")

    assert exported(folder, "Test") == {"host": "own", "url": "http://own:80", "empty": ""}


def test_the_members_of_a_spring_group_win_in_their_order(folder):
    files = {f"application-{name}.yml": f"a: {name}" for name in ("prod", "mq", "db")}
    report = import_files(folder, "yaml", files | {"application.yml": "spring.profiles.group.prod: [mq, db]"})

    assert (report["environments"], exported(folder, "prod")["a"]) == (["prod"], "db")


@pytest.mark.parametrize("is_described", [False, True])
def test_airflows_variables_stay_whole(folder, is_described):
    values = {"dev": {"a": [1, None]}, "prod": {"a": "${x}"}, "path": "{{ ds }}/${x}", "size": 3, "zip": "007"}
    described = {"size": {"description": "Rows in a batch", "value": 3}} if is_described else {}
    import_files(folder, "json", {"out.json": json.dumps(values | described)}, "--env=Test", "--no-flatten")

    assert exported(folder, "Test") == values
    assert ("Rows in a batch" in (folder.root / "schemas/context.yaml").read_text()) == is_described


@pytest.mark.parametrize(("name", "indent"), [("variables.json", 2), ("airflow_settings.json", None)])
@pytest.mark.parametrize(
    "data",
    [
        pytest.param({"a": {"b": 1}}, id="object"),
        pytest.param({"a": {"description": "Limits", "value": {"b": 1}}}, id="described-object"),
        pytest.param({"a": "@format {env[HOME]}"}, id="dynaconf"),
        pytest.param({"a": "<%= ENV['HOME'] %>"}, id="rails"),
    ],
)
def test_json_that_has_two_readings_is_refused(folder, data, name, indent):
    (source := folder.root.parent / name).write_text(json.dumps(data, indent=indent))
    result = folder.run("import", "json", source, "--env=dev")

    assert (result.status, folder.tree()) == (1, {})
    assert "add --flatten" in result.err and "add --no-flatten" in result.err


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_export_as_airflow_wrote_it_needs_no_option(folder, line_end):
    values = {"limits": {"rows": 1}, "path": "/in"}
    text = json.dumps(values, sort_keys=True, indent=4).replace("\n", line_end)
    report = import_files(folder, "json", {"out.json": text}, "--env=Test")

    assert exported(folder, "Test") == values
    assert "--flatten" in json.dumps(report)


@pytest.mark.parametrize("name", ["config.json", "appSettings.json", "db.conf.json"])
def test_a_file_that_is_named_as_settings_is_not_taken_for_an_export(folder, name):
    folder.write({name: json.dumps({"db": {"host": "x", "port": 5432}}, indent=4)})

    assert "add --no-flatten" in folder.run("import", "json", name, "--env=dev").err


@pytest.mark.parametrize("name", ["config.json", "appsettings.json"])
def test_a_file_that_is_named_as_settings_needs_no_option(folder, name):
    import_files(folder, "json", {name: json.dumps({"db": {"host": "x"}}, indent=2)}, "--env=dev")

    assert exported(folder, "dev") == {"db.host": "x"}


def test_a_detected_export_is_remembered(folder):
    values = {"db": {"host": "x"}}
    reports = [
        import_files(folder, "json", {"out.json": json.dumps(values, indent=indent)}, "--env=dev")
        for indent in (4, 4, 2)
    ]

    assert ([len(report["to_do"]) for report in reports], exported(folder, "dev")) == ([1, 0, 0], values)


@pytest.mark.parametrize(
    ("name", "indent", "flag", "values"),
    [
        ("out.json", 4, "--flatten", {"db.host": "x"}),
        ("config.json", 2, "--no-flatten", {"db": {"host": "x"}}),
    ],
)
def test_the_other_choice_is_refused_until_the_old_variables_are_deleted(folder, name, indent, flag, values):
    command = "import", "json", name, "--env=dev"
    folder.write({name: json.dumps({"db": {"host": "x"}}, indent=indent)}).ok(*command)
    before = folder.tree()

    result = folder.run(*command, flag)

    assert (result.status, "To switch, first delete" in result.err, folder.tree()) == (1, True, before)
    folder.write({"schemas/context.yaml": "variables: {}\n", "environments/dev/context.yaml": ""}).ok(*command, flag)
    assert exported(folder, "dev") == values


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_sections_are_environments_without_flattening_too(folder, kind):
    import_files(folder, kind, {f"s.{kind}": '{"dev": {"db": {"a": 1}}, "prod": {"db": {"a": 2}}}'}, "--no-flatten")

    assert (exported(folder, "dev"), exported(folder, "prod")) == ({"db": {"a": 1}}, {"db": {"a": 2}})


def test_sections_in_airflows_layout_are_variables_without_flattening(folder):
    values = {"dev": {"b": 1}, "prod": {"b": 2}}
    import_files(folder, "json", {"out.json": json.dumps(values, indent=4)}, "--env=Test", "--no-flatten")

    assert exported(folder, "Test") == values


def test_sections_in_airflows_layout_are_refused(folder):
    folder.write({"out.json": json.dumps({"dev": {"b": 1}, "prod": {"b": 2}}, indent=4)})

    assert "add --no-flatten" in folder.run("import", "json", "out.json").err


def test_json_that_has_one_reading_needs_no_option(folder):
    values = {"path": "{{ ds }}/${x}", "list": [{"a": 1}], "none": {}, "empty": "", "size": 3}
    text = json.dumps(values | {"size": {"description": "Rows in a batch", "value": 3}})
    import_files(folder, "json", {"prod.json": text})

    assert exported(folder, "prod") == values


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_a_later_import_remembers_not_to_flatten(folder, kind):
    import_files(folder, kind, {f"dev.{kind}": '{"a": {"b": 1}}'}, "--no-flatten")
    import_files(folder, kind, {f"prod.{kind}": '{"a": {"b": 2}}'})

    assert exported(folder, "prod") == {"a": {"b": 2}}


@pytest.mark.parametrize(("text", "group"), [('{"c": {"b": 1}}', "context"), ('{"a": {"b": 1}}', "other")])
def test_the_choice_for_one_source_is_not_taken_for_another(folder, text, group):
    import_files(folder, "json", {"dev.json": '{"a": {"b": 1}}'}, "--flatten")
    (source := folder.root.parent / "dev.json").write_text(text)

    assert "add --no-flatten" in folder.run("import", "json", source, "--group", group).err


def test_a_suggested_command_repeats_the_choice(folder):
    folder.write({"dev.json": '{"a": {"b": 1}, "my key": 1}'})
    assert "--no-flatten --list bad-name" in folder.ok("import", "json", "dev.json", "--no-flatten", "--dry-run").both


@pytest.mark.parametrize(("flag", "values"), [("--flatten", {"a.b": 1}), ("--no-flatten", {"a": {"b": 1}})])
@pytest.mark.parametrize("indent", [None, 4])
def test_the_user_can_choose_whether_to_flatten(folder, flag, values, indent):
    import_files(folder, "json", {"prod.json": json.dumps({"a": {"b": 1}}, indent=indent)}, flag)
    assert exported(folder, "prod") == values


@pytest.mark.parametrize("flag", ["--flatten", "--no-flatten"])
@pytest.mark.parametrize(
    "value",
    [
        {"password": SECRET},
        {"passwords": {"ann": SECRET}},
        [{"host": "h", "pw": SECRET}],
        [{"name": "DB_PASSWORD", "value": SECRET}],
        ["run", "--password", SECRET],
        [f"postgresql://u:{SECRET}@h/d"],
        {f"postgresql://u:{SECRET}@h/d": 1},
        {"token": {"value": SECRET, "description": f"It is {SECRET}"}},
    ],
)
def test_no_password_reaches_the_files_or_the_report(folder, value, flag):
    report = import_files(folder, "json", {"prod.json": json.dumps({"a": value, "b": 1})}, flag)
    assert SECRET not in f"{report} {folder.tree()}"


def test_everything_in_dynaconfs_secrets_file_is_secret(folder):
    files = {"settings.toml": "[prod]\na = 1\nb = ''", ".secrets.toml": f"[prod]\nb = '{SECRET}'"}
    report = import_files(folder, "toml", files)

    assert [secret["variable"] for secret in report["references"]] == ["context.b"]
    assert SECRET not in f"{report} {folder.tree()}"


@pytest.mark.parametrize(
    ("kind", "text", "advice"),
    [
        pytest.param("json", f'{{\n"a": {SECRET}}}', "line 2", id="bad-json"),
        pytest.param("json", f'["{SECRET}"]', "mapping", id="a-list"),
        pytest.param("yaml", '{"a.b": 1, "a": {"b": 2}}', "given twice", id="two-spellings"),
        pytest.param("json", '{"variables": [{"name": "a", "value": "1"}]}', "ctx import hop", id="hop"),
        pytest.param("json", "{}", "no values", id="empty"),
        pytest.param("yaml", f"a={SECRET}", "ctx import properties", id="properties"),
        pytest.param("yaml", f"a: !{SECRET} x", "quotes", id="tag"),
        pytest.param("yaml", "a: 1\n---\na: 2", "second YAML document", id="two-documents"),
        pytest.param("yaml", PROFILES, "dev, eu, prod", id="unknown-profile"),
        pytest.param("yaml", "dev: {a: 1}\nprod: {a: 2}", "dev, prod", id="unknown-section"),
        pytest.param("toml", f"a = 1\n[{SECRET}]\n[{SECRET}]", "line 3", id="bad-toml"),
        pytest.param("toml", "a = " + "[" * 5000, "32 levels", id="deep-lists"),
        pytest.param("toml", "a." * 100_000 + "a = 1", "32 levels", id="long-key"),
        pytest.param("toml", "a = " + "9" * 5000, "1,000 digits", id="long-number"),
        pytest.param("toml", "a = 0x" + "f" * 5000, "1,000 digits", id="long-hexadecimal-number"),
        pytest.param("toml", "#" * 2**20 + "\n", "1 MiB", id="large-file"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(folder, kind, text, advice):
    (source := folder.root.parent / f"s.{kind}").write_text(text)
    result = folder.run("import", kind, source, "--env=qa")

    assert (result.status, folder.tree()) == (1, {})
    assert advice in result.err
    assert SECRET not in result.err


def test_shared_values_count_for_each_environment(folder, monkeypatch):
    monkeypatch.setattr(layers, "MAX_VALUES", 50)
    sections = {"default": dict.fromkeys("abcdefgh", 1)} | {f"dev{n}": {} for n in range(8)}
    (source := folder.root.parent / "s.json").write_text(json.dumps(sections))

    assert "limit of 50 values" in folder.run("import", "json", source, "--flatten").err


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("json", '{"a": {"k": "{"}, "x": {"k": 1,\n"k": 2}}', "prod.json:2: x.k"),
        ("json", '{"my key": "x", "a": 1}', '"my key" is skipped'),
        ("toml", 'price = "${x} $5"', "prod.toml: price:"),
        ("yaml", "address: {country: NO}", "prod.yaml:1: address.country:"),
        ("json", '{"canary4711": 1, "canary4711": 2}', "prod.json:1"),
        ("json", '{"canary4711": {"a": 1}}', "--no-flatten"),
        ("yaml", '{"tokens": {"canary word": 1}, "canary!4711": 2, "a": 1}', "is skipped"),
    ],
)
def test_a_message_names_the_variable_unless_that_may_be_a_secret(folder, kind, text, expected):
    folder.write({f"prod.{kind}": text})

    result = folder.run("import", kind, f"prod.{kind}", "--env=prod", "--list=all")

    assert expected in result.out + result.err and "canary" not in result.out + result.err
