"""What the reader finds in projects and builds."""

import io
import json
import zipfile

import pytest

from configsvc.importers.source_model import ReadOptions
from configsvc.importers.talend.reader import read
from configsvc.model.problems import Refusal
from tests.support.talend import connection, group, job, project, save, settings, under, variable

BUILT = "load/shop/load_0_1/contexts"
FROM_FILE = {"IMPLICIT_TCONTEXTLOAD": "true", "FROM_FILE_FLAG_IMPLICIT_CONTEXT": "true"}
UNSETTLED = "${env:TALEND_LOAD_LOAD}"


@pytest.fixture
def found(tmp_path):
    return lambda files, name="": read(save(tmp_path, files) / name, ReadOptions())


def texts(owner, environment="Dev"):
    return {name: each.values[environment].text.reveal() for name, each in owner.variables.items()}


def codes(problems):
    return sorted(problem.code for problem in problems)


def one(value):
    return {"Dev": [variable("x", value)]}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("type", "written", "expected", "is_odd"),
    [
        pytest.param("String", r"C:\new", r"C:\new", False, id="bare-path"),
        pytest.param("String", '""', "", False, id="empty-quotes"),
        pytest.param("String", r'".*\\.shp"', r".*\.shp", False, id="quoted-pattern"),
        pytest.param("String", r'"C:\\new"', "C:\\\new", True, id="quoted-path-gains-a-line-feed"),
        pytest.param("String", r"'a\tb\u00e9\ud83d\udd11'", "a\tbé\U0001f511", False, id="single-quotes"),
        pytest.param("String", 'say "hi"', 'say "hi', True, id="quote-at-one-end"),
        pytest.param("String", '"a" + "b"', 'a" + "b', False, id="java-is-not-evaluated"),
        pytest.param("String", "null", "null", False, id="null-is-four-letters"),
        pytest.param("List Of Value", "a,b", "a,b", False, id="list-is-text"),
        pytest.param("Character", "'xy'", "x", False, id="first-character"),
        pytest.param("Integer", '"+007"', "7", False, id="quoted-number"),
        pytest.param("Integer", "", None, False, id="empty-number"),
        pytest.param("Integer", "null", None, False, id="null-number"),
        pytest.param("Integer", "1 000", None, True, id="spaced-number"),
        pytest.param("Short", "40000", None, True, id="beyond-its-type"),
        pytest.param("Double", " 1e3d", "1000", False, id="java-double"),
        pytest.param("Double", "1,5", None, True, id="decimal-comma"),
        pytest.param("BigDecimal", "1.50", "1.50", False, id="keeps-its-digits"),
        pytest.param("Boolean", "", "false", False, id="empty-boolean"),
        pytest.param("Boolean", "TRUE", "true", False, id="capitals"),
        pytest.param("Boolean", "yes", "false", True, id="yes-is-false"),
        pytest.param("Date", "2021-06-13 13:19:56", "2021-06-13 13:19:56", False, id="usual-date"),
        pytest.param("Date", "dd/MM/yyyy;03/04/2021", "2021-04-03 00:00:00", False, id="date-with-pattern"),
        pytest.param("Date", "d MMM yy;3 Apr 21", "d MMM yy;3 Apr 21", False, id="pattern-left-to-java"),
        pytest.param("Date", "2021-06-13", None, True, id="date-without-time"),
        pytest.param("Password", "", None, False, id="empty-password"),
    ],
)
def test_a_value_is_what_the_built_job_reads(found, type, written, expected, is_odd):
    result = found(group("g", {"Dev": [variable("x", written, type)]}))

    assert texts(result.groups["g"]) == {"x": expected}
    assert codes(result.suspicious) == ["odd-value"] * is_odd


@pytest.mark.parametrize(("type", "written"), [("Password", "AAAAAAAAAAA="), ("String", "ENC:[AAAA]")])
def test_an_encrypted_value_is_needed_and_not_kept(found, type, written):
    secret = found(group("g", {"Dev": [variable("x", written, type)]})).groups["g"].variables["x"]

    assert (secret.secret, secret.values["Dev"].is_needed, secret.values["Dev"].text.reveal()) == (True, True, None)


def test_only_the_latest_version_counts_and_only_it_is_read(found):
    files = group("g", one("old"), version="0.9") | group("g", one("new"), version="0.10")
    result = found(files | group("gone", one("x"), deleted=True) | {"context/g_0.9.item": "<broken"})

    assert {name: texts(each) for name, each in result.groups.items()} == {"g": {"x": "new"}}
    assert codes(result.left_out) == ["deleted", "old-version"]


def test_a_group_in_a_project_and_its_builds_counts_once(found):
    files = under("a/items/shop", project("SHOP") | group("g", one("stale")))
    result = found(files | project("SHOP") | group("g", one("new")))

    assert {name: texts(each) for name, each in result.groups.items()} == {"g": {"x": "new"}}
    assert codes(result.suspicious) == ["copies-differ"]


def test_two_projects_with_the_same_labels_and_ids_stay_apart(found):
    files = {}
    for name in ("hr", "shop"):
        uses = job("load", {"Dev": [variable("x", name, group="g")]})
        files |= under(name, project(name.upper()) | group("g", one(name)) | uses)

    uses = {name: each.uses for name, each in found(files).jobs.items()}

    assert uses == {"load_hr": {"g_hr": ["x"]}, "load_shop": {"g_shop": ["x"]}}


def test_a_copy_that_its_group_cannot_hold_is_the_jobs_own(found):
    copies = [variable("x", "1", "Integer", "g"), variable("renamed", "b", group="g"), variable("y", "c", group="no")]
    result = found(group("g", one("a")) | job("load", {"Dev": copies}))

    assert (result.jobs["load"].uses, texts(result.jobs["load"])) == ({}, {"x": "1", "renamed": "b", "y": "c"})


def test_a_deployed_file_that_was_edited_beats_the_item(found):
    items = under("load/items/shop", project("SHOP") | job("load", {"Dev": [variable("n", "1", "Integer")]}))
    result = found(items | {f"{BUILT}/Dev.properties": "n=02\n"})

    assert (texts(result.jobs["load"]), codes(result.suspicious)) == ({"n": "2"}, ["build-differs"])


def test_studios_generated_files_do_not_beat_the_item(found):
    left = {f"poms/shop/{name}_0_1/contexts/Dev.properties": "x=stale\n" for name in ("load", "renamed")}
    result = found(project("SHOP") | job("load", one("new")) | left)

    assert {name: texts(each) for name, each in result.jobs.items()} == {"load": {"x": "new"}}


def test_a_zipped_build_without_items_reads_loose_files_before_its_jar(found):
    jar = zipped({f"shop/load_0_1/contexts/{name}.properties": "x=jar\n" for name in ("Dev", "Prod")})
    loose = b'x="Z\xfcrich"\npwd=' + b"0a" * 16
    files = {"load/load_0_1.jar": jar, f"{BUILT}/Dev.properties": loose, "jobInfo.properties": "job=Load"}

    load = found({"load.zip": zipped(files)}, "load.zip").jobs["Load"]

    assert (texts(load), texts(load, "Prod")) == ({"x": '"Zürich"', "pwd": None}, {"x": "jar", "pwd": None})
    assert load.variables["pwd"].values["Dev"].is_needed


def test_a_built_file_saved_as_utf8_is_read_as_the_job_does_and_reported(found):
    result = found({f"{BUILT}/Dev.properties": "x=é"})

    assert (texts(result.jobs["load"]), codes(result.suspicious)) == ({"x": "Ã©"}, ["odd-value"])


@pytest.mark.parametrize("name", ["context", "context/g_0.1.item", "context/g_0.1.properties", "talend.project"])
def test_a_part_can_be_named(found, name):
    result = found(project("SHOP") | group("g", one("a") | {"Prod": []}, default="Prod"), name)

    assert result.groups["g"].default_environment == "Prod"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_items_saved_by_an_editor_read_the_same(found, encoding):
    files = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in group("g", one("é")).items()}

    assert texts(found(files).groups["g"]) == {"x": "é"}


@pytest.mark.parametrize(
    ("path", "separator", "expected"),
    [
        pytest.param(r'"C:\\etl\\$a.txt"', '"="', (r"C:\etl\$$a.txt", "="), id="literal"),
        pytest.param('System.getenv("D") + "/a.txt"', r'"\\|"', ("${env:D}/a.txt", "|"), id="os-variable"),
        pytest.param('context.same+"/a.txt"', '"=>"', ("/etc/a.txt", "=>"), id="same-everywhere"),
        pytest.param("context.differs", '";"', (UNSETTLED, ";"), id="differs-by-environment"),
        pytest.param('"conf/a.txt"', '";"', (UNSETTLED, ";"), id="relative-to-the-job"),
        pytest.param('"/etc/" + jobName', '";"', (UNSETTLED, ";"), id="computed"),
        pytest.param('"/a.txt"', '"[;=]"', (UNSETTLED, None), id="separator-is-a-pattern"),
    ],
)
def test_an_implicit_load_is_exact_or_stops_the_export(found, path, separator, expected):
    environments = {name: [variable("same", '"/etc"'), variable("differs", f"/{name}")] for name in ("Dev", "Prod")}
    body = settings(**FROM_FILE, IMPLICIT_TCONTEXTLOAD_FILE=path, FIELDSEPARATOR=separator)
    result = found(job("load", environments, body=body))

    assert [(load.path, load.separator, load.optional) for load in result.jobs["load"].loads] == [(*expected, False)]
    assert bool(result.to_do) == (expected[0] == UNSETTLED or "context." in path)


@pytest.mark.parametrize("studio", [6, 7])
def test_a_job_may_follow_the_projects_load(found, studio):
    values = FROM_FILE | {"IMPLICIT_TCONTEXTLOAD_FILE": '"/a.txt"'}
    listed = {"parameters": {"elementParameter": [{"name": name, "value": value} for name, value in values.items()]}}
    files = {
        6: project("SHOP", f"<implicitContextSettings>{settings(**values)}</implicitContextSettings>"),
        7: project("SHOP") | {".settings/project.settings": json.dumps({"implicitContextSettings": listed})},
    }[studio]
    follows = job("follows", one(""), body=settings(IMPLICITCONTEXT_USE_PROJECT_SETTINGS="true"))

    jobs = found(files | follows | job("own", one(""))).jobs

    assert ([load.path for load in jobs["follows"].loads], jobs["own"].loads) == (["/a.txt"], None)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("Microsoft SQL Server", {"driver": "mssql", "host": "${h}", "port": "99", "database": "${d}"}),
        ("Oracle with SID", {"url": "jdbc:oracle:thin:@${h}:99:${d}"}),
    ],
)
def test_a_connection_follows_its_references_and_takes_no_literal_password(found, kind, expected):
    attributes = {"DatabaseType": kind, "ServerName": "context.h", "Port": "99", "SID": "context.d", "Password": "pw"}
    files = group("g", {"Dev": [variable("h", "db"), variable("d", "hr")]}) | connection("c", "g", **attributes)

    assert found(files).groups["g"].connection == expected


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        pytest.param("<a>\n<<<<<<< HEAD\n", "bad-xml", 2, id="merge-conflict"),
        pytest.param("", "bad-xml", 1, id="emptied"),
        pytest.param('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "bad-xml", 1, id="entities"),
        pytest.param("<a>" * 300, "too-large", 1, id="too-deep"),
        pytest.param("<a/>", "bad-item", None, id="another-document"),
    ],
)
def test_a_broken_item_is_refused_by_file_and_line(found, tmp_path, content, code, line):
    with pytest.raises(Refusal) as caught:
        found(group("g", one("a")) | {"context/g_0.1.item": content})

    assert [(p.code, p.file, p.line) for p in caught.value.problems] == [(code, f"{tmp_path}/context/g_0.1.item", line)]


@pytest.mark.parametrize(
    ("limits", "content", "code"),
    [
        pytest.param({}, b"not a zip", "bad-zip", id="damaged"),
        pytest.param({}, zipped({"notes.txt": ""}), "nothing-found", id="no-talend"),
        pytest.param({"MAX_FILES": 1}, zipped(group("g", one(""))), "too-large", id="too-many-files"),
        pytest.param({"MAX_FILE_BYTES": 1}, zipped(group("g", one("a" * 10**7))), "too-large", id="expands-too-far"),
    ],
)
def test_an_unusable_zip_is_refused(found, monkeypatch, limits, content, code):
    for name, limit in limits.items():
        monkeypatch.setattr(f"configsvc.importers.source_files.{name}", limit)
    with pytest.raises(Refusal) as caught:
        found({"a.zip": content}, "a.zip")

    assert codes(caught.value.problems) == [code]


def test_links_out_of_the_source_are_listed_and_not_followed(found, tmp_path):
    save(tmp_path, group("outside", one("a")) | under("project", group("g", one("b"))))
    (tmp_path / "project/more").symlink_to(tmp_path / "context")
    (tmp_path / "project/outside_0.1.item").symlink_to(tmp_path / "context/outside_0.1.item")

    result = found({}, "project")

    assert (list(result.groups), codes(result.left_out)) == (["g"], ["link", "link"])


@pytest.mark.parametrize("root", [project("SHOP"), {}], ids=["project", "bare-folders"])
@pytest.mark.parametrize(
    "copy",
    [
        pytest.param({"load_0.1.item": job("load", one("stale"))["process/load_0.1.item"]}, id="item-alone"),
        pytest.param(job("load", one("stale"), version="0.2"), id="later-version"),
        pytest.param(job("load", one("stale")) | project("OTHER"), id="with-a-project-file"),
        pytest.param(job("renamed", one("stale")) | group("old", one("stale")), id="items-that-are-gone"),
        pytest.param({"broken_0.1.item": "<t:ProcessType "}, id="damaged"),
    ],
)
def test_items_under_poms_are_left_out(found, root, copy):
    result = found(root | job("load", one("new")) | under("poms/jobs/process/load_0.1/items", copy))

    assert {name: texts(each) for name, each in result.jobs.items()} == {"load": {"x": "new"}}
    assert (result.groups, codes(result.left_out)) == ({}, ["other-build"])


def test_a_folder_that_a_user_called_poms_is_read(found):
    files = project("SHOP") | job("a", one("1")) | job("b", one("2"), folder="process/poms")

    assert sorted(found(files).jobs) == sorted(found(files, "process").jobs) == ["a", "b"]


@pytest.mark.parametrize("endings", [(".item",), (".item", ".properties")])
def test_a_stray_copy_does_not_stand_in_for_the_projects_item(found, endings):
    copy = {name: text for name, text in job("load", one("stale"), folder="backup").items() if name.endswith(endings)}

    result = found(project("SHOP") | job("load", one("new")) | copy)

    assert {name: texts(each) for name, each in result.jobs.items()} == {"load": {"x": "new"}}
    assert codes(result.suspicious) == ["copies-differ"]


def test_each_build_has_its_own_default_environment(found):
    files = {}
    for name, default in (("shop", "Dev"), ("stock", "Prod")):
        files |= {f"{name}/load/{name}/load_0_1/contexts/{each}.properties": "x=1" for each in ("Dev", "Prod")}
        files[f"{name}/jobInfo.properties"] = f"job=load\ncontextName={default}"

    defaults = {name: each.default_environment for name, each in found(files).jobs.items()}

    assert defaults == {"load_shop": "Dev", "load_stock": "Prod"}


def test_two_jars_of_one_job_that_differ_are_reported(found):
    jars = {f"{x}/load_0_1.jar": zipped({"shop/load_0_1/contexts/Dev.properties": f"x={x}"}) for x in "ab"}

    assert codes(found(jars).suspicious) == ["copies-differ"]


@pytest.mark.parametrize(
    ("flag", "name", "encoding"),
    [("true", '"windows-1250"', "cp1250"), ("true", "UTF-8", None), ("false", "windows-1250", None)],
)
def test_an_implicit_load_keeps_the_encoding_that_the_job_sets(found, flag, name, encoding):
    chosen = {"OVERRIDE_ENCODING_FLAG": flag, "OVERRIDE_ENCODING_IN_EXTRA": name}
    body = settings(**FROM_FILE, **chosen, IMPLICIT_TCONTEXTLOAD_FILE='"/etc/load.txt"')

    [load] = found(job("load", one("1"), body=body)).jobs["load"].loads

    assert (load.path, load.encoding) == ("/etc/load.txt", encoding)


def test_a_connection_keeps_the_tls_settings_of_its_additional_parameters(found):
    values = {"Dev": [variable("host", "h"), variable("more", "sslmode=verify-full")]}
    parts = {"ServerName": "context.host", "Port": "5432", "SID": "dwh", "AdditionalParams": "context.more"}

    result = found(group("db", values) | connection("c", "db", DatabaseType="PostgreSQL", **parts))

    assert result.groups["db"].connection == {"url": "jdbc:postgresql://${host}:5432/dwh?${more}"}
