"""A context for built Talend jobs, against Java stand-ins that load theirs in the same way."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from datetime import datetime

import pytest

from configsvc.runner.delivery import identify
from tests.runner.delivering import SECRET, STAND_INS, delivered, printed, refusal
from tests.support.awkward import AWKWARD
from tests.support.workspaces import CTX, Folder

VALUES = {"host": "db", "password": SECRET, "folder": "/data", "port": "5432"}
LOAD = "Implicit_Context_RegexProcess"
APART = (
    'new ProcessBuilder("java", "-cp", "apart_0_1.jar:../lib/routines.jar", "shop.apart_0_1.Apart", "--context=Gone")'
)
ASSIGN = 'context.folder = "../own.txt";'
TRANSMIT = """context.synchronizeContext();
    for (Object key : Collections.list(context.propertyNames()))
        list.add("--context_param " + key + "=" + context.get(key));"""


def passing(value):
    return f'Object value = {value}; if (value != null) list.add("--context_param folder=" + value);'


def calling(child, passed=""):
    """As a tRunJob does."""
    run = f"new shop.{child.lower()}_0_1.{child}().runJobInTOS(list.toArray(new String[0]));"
    return f"List<String> list = new ArrayList<>(); {passed} {run}"


def in_parallel(code):
    return f"class Iteration {{ void run() throws Exception {{ {code} }} }} new Iteration().run();"


JOBS = {
    "Plain": {},
    "Apart": {},
    "Returns": {
        "AFTER": """Properties results = new Properties();
            results.setProperty("at", new java.sql.Timestamp(126, 0, 2, 3, 4, 5, 0).toString());
            results.store(new java.io.FileOutputStream(System.getenv("CTX_RESULTS_FILE")), null);"""
    },
    "Parent": {
        "AFTER": calling("Whole", 'list.add("--context_param host=passed");' + passing("context.folder"))
        + f"{APART}.inheritIO().start().waitFor();"
    },
    "Parallel": {
        "AFTER": in_parallel(calling("Whole", 'list.add("--context=Elsewhere");' + passing("context.folder")))
    },
    "Silent": {"AFTER": calling("Whole")},
    "Transmits": {"AFTER": calling("Wider", TRANSMIT)},
    "Wider": {"FIELDS": "public String region; public Boolean full;", "METHOD": LOAD, "PATH": "context.folder"},
    "OwnPath": {"AFTER": calling("Whole", passing('"../own.txt"'))},
    "OtherVariable": {"AFTER": in_parallel(calling("Whole", passing("context.host")))},
    "EitherPath": {"AFTER": calling("Whole", passing('list.isEmpty() ? "../own.txt" : context.folder'))},
    "Grandparent": {"AFTER": calling("Parallel", passing('"../own.txt"'))},
    "OtherFolder": {"AFTER": calling("InFolder", TRANSMIT)},
    "Whole": {"METHOD": LOAD, "PATH": "context.folder"},
    "InFolder": {
        "METHOD": LOAD,
        "PATH": 'context.getProperty("folder") + java.io.File.separator + context.host + ".txt"',
    },
    "FromOs": {"METHOD": LOAD, "PATH": 'System.getenv("CONTEXTS") + "/shop/context.txt"'},
    "OsTwice": {
        "METHOD": LOAD,
        "PATH": 'System.getenv("CONTEXTS") + "/context.txt"',
        "AFTER": 'System.getenv("CONTEXTS");',
    },
    "Fixed": {"METHOD": LOAD, "PATH": '"../context.txt"'},
    "Computed": {"METHOD": LOAD, "PATH": "context.folder.trim()"},
    "Assigns": {"AFTER": ASSIGN + calling("Whole", passing("context.folder"))},
    "AssignsAndTransmits": {"AFTER": in_parallel(ASSIGN) + calling("Whole", TRANSMIT)},
    "AssignsAbove": {"AFTER": ASSIGN + calling("Parallel", passing("context.folder"))},
    "AssignsToItself": {"AFTER": ASSIGN + calling("Whole")},
    "SetsAProperty": {"AFTER": 'context.setProperty("fi" + context.host, "../own.txt");' + calling("ByFile", TRANSMIT)},
    "ByFile": {"FIELDS": "public String file;", "METHOD": LOAD, "PATH": 'context.getProperty("file")'},
    "LoadsAndTransmits": {"METHOD": LOAD, "PATH": '"../context.txt"', "AFTER": calling("Wider", TRANSMIT)},
    "UsesPath": {"AFTER": "context.folder.length();" + calling("Whole", passing("context.folder"))},
    "TransmitsApart": {"AFTER": f"List<String> list = new ArrayList<>(); {TRANSMIT} {APART};"},
    "PassesApart": {"AFTER": f"List<String> list = new ArrayList<>(); {passing('context.password')} {APART};"},
    "Typed": {
        "FIELDS": "public Character mark; public Boolean full; public Float rate; public Date since;",
        "AFTER": 'String[] since = context.getProperty("since").split(";");'
        "System.out.println(new java.text.SimpleDateFormat(since[0]).parse(since[1]).getTime());",
    },
    "Newer": {"FIELDS": "public Character mark; String getStringValue(String name) { return getProperty(name); }"},
    "Table": {"METHOD": "Implicit_Context_DatabaseProcess"},
}


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """By Java version, since 9 and later compile a sum of strings in another way."""
    if not (shutil.which("java") and shutil.which("javac")):
        pytest.skip("Java is not installed: this test needs java and javac, version 11 or later")
    root = tmp_path_factory.mktemp("talend")
    for name, parts in JOBS.items():
        source = (STAND_INS / "Job.java.in").read_text()
        if "METHOD" not in parts:
            source = re.sub(r"(?s)    public void @METHOD@.*?\n    }\n|if \(.@METHOD@.*?;", "", source)
        usual = {"PATH": '""', "AFTER": "", "FIELDS": ""}
        for key, text in ({"NAME": name, "PACKAGE": f"{name.lower()}_0_1"} | usual | parts).items():
            source = source.replace(f"@{key}@", text)
        (root / f"{name}.java").write_text(source)
    for release in ("8", "11"):
        sources = (*root.glob("*.java"), STAND_INS / "TOSDelimitedReader.java", STAND_INS / "PasswordEncryptUtil.java")
        subprocess.run(
            ["javac", "-g", "-nowarn", "--release", release, "-d", root / release, *sources], check=True, timeout=120
        )
    return root


@pytest.fixture
def build(classes, folder):
    def pack(jar, source, package, extra=()):
        jar.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(jar, "w") as archive:
            for file in source.glob(f"{package}/**/*.class"):
                archive.write(file, file.relative_to(source))
            for name in extra:
                archive.writestr(name, "host=built-in\nport=1\n")

    def build(name, arguments='--context=PRD "$@"', release="8", before=""):
        pack(folder.root / "lib/routines.jar", classes / release, "[or]*")
        for job in map(str.lower, JOBS):
            contexts = [f"shop/{job}_0_1/contexts/{environment}.properties" for environment in ("Default", "PRD")]
            pack(folder.root / f"job/{job}_0_1.jar", classes / release, f"shop/{job}_0_1", contexts)
        jars = (f"$ROOT_PATH/{job.lower()}_0_1.jar" for job in (name, "Whole", "Wider"))
        path = f".:$ROOT_PATH/../lib/routines.jar:{':'.join(jars)}:"
        line = f"java -XX:TieredStopAtLevel=1 -cp {path} shop.{name.lower()}_0_1.{name} {arguments}"
        folder.write({"job/run.sh": f"#!/bin/sh\ncd `dirname $0`\nROOT_PATH=`pwd`\n{before}\n{line}\n"})
        (folder.root / "job/run.sh").chmod(0o755)
        return "talend", folder.root, [folder.root / "job/run.sh"]

    return build


def test_unmodified_job_gets_awkward_values(build, folder):
    kind, root, command = build("Plain")
    folder.write({"job/shop/plain_0_1/contexts/PRD.properties": "host=loose\n"})
    before, data = folder.tree(), VALUES | AWKWARD
    command = ["sh", "-e", *command, "--context=Unheard of"]
    launch = delivered(
        kind, root, command, data | {"port": None}, environ={"JAVA_TOOL_OPTIONS": "-Xss2m"}, private="it's mine"
    )
    assert printed(launch) == [{name: text for name, text in data.items() if name != "port"}]
    assert launch.environ["JAVA_TOOL_OPTIONS"].endswith(" -Xss2m")
    assert {name: content for name, content in folder.tree().items() if "mine" not in name} == before
    assert identify(kind, launch.command, launch.environ)[0] == "Plain"


def test_each_child_gets_its_own_context_and_what_its_parent_passes(build):
    children = {"Whole": VALUES | {"port": "1"}, "apart": VALUES | {"port": "2"}}
    got = printed(delivered(*build("Parent"), VALUES, children=children))
    assert [(job["host"], job["port"], job["password"]) for job in got] == [
        ("db", "5432", SECRET),
        ("passed", "1", SECRET),
        ("db", "2", SECRET),
    ]


def test_ctx_run_finds_the_jobs_of_a_build_in_the_workspace(build, folder):
    _, root, command = build("Parent")
    folder.write({"ctx.yaml": "", "schemas/db.yaml": "variables: {host: , password: {secret: false}, folder: }"})
    folder.write({"environments/Test/db.yaml": "{host: db, password: x, folder: /data}"})
    for port, name in enumerate(("Parent", "Whole", "Apart")):
        folder.write({f"schemas/jobs/{name}.yaml": f"uses: [db]\nvariables: {{port: {{type: int, default: {port}}}}}"})
    run = [CTX, "run", "--env", "Test", "--as", "talend", "--", *command]
    done = subprocess.run(
        run, cwd=root, env={"PATH": os.environ["PATH"]}, stdout=subprocess.PIPE, check=True, timeout=120
    )
    assert [json.loads(line)["port"] for line in done.stdout.splitlines()] == ["0", "1", "2"]


def test_a_repeated_build_gives_its_child_jobs_the_recorded_os_variables(build, folder):
    _, root, command = build("Parent")
    folder.write({"ctx.yaml": "", "schemas/db.yaml": "variables: {host: , password: {secret: false}, folder: }"})
    folder.write({"environments/Test/db.yaml": "{host: db, password: x, folder: /data}"})
    for name, port in {"Parent": "0", "Whole": "{env: PORT}", "Apart": "2"}.items():
        folder.write({f"schemas/jobs/{name}.yaml": f"uses: [db]\nvariables: {{port: {{type: int, default: {port}}}}}"})
    folder.ok("push", "-m", "Start")

    def ports(port, *options):
        done = Folder(root).spawn("run", *options, "--as", "talend", "--", *command, env={"PORT": port})
        return [json.loads(line)["port"] for line in done.out.splitlines()]

    assert ports("1", "--env", "Test") == ["0", "1", "2"]
    assert ports("9", "--like", folder.ok("runs", "list").out.splitlines()[1].split()[0]) == ["0", "1", "2"]


def test_the_record_of_a_build_has_the_values_of_its_child_jobs(build, folder):
    _, root, command = build("Parent")
    folder.write({"ctx.yaml": "", "schemas/db.yaml": "variables: {host: , password: {secret: false}, folder: }"})
    folder.write({"environments/Test/db.yaml": "{host: db, password: x, folder: /data}"})
    for name, port in {"Parent": "default: 0", "Whole": "default: 1, state: true", "Apart": "default: 2"}.items():
        folder.write({f"schemas/jobs/{name}.yaml": f"uses: [db]\nvariables: {{port: {{type: int, {port}}}}}"})
    folder.ok("push", "-m", "Start")

    def ports(*options):
        done = Folder(root).spawn("run", *options, "--as", "talend", "--", *command)
        return [json.loads(line)["port"] for line in done.out.splitlines()]

    folder.ok("state", "set", "--env", "Test", "--job", "Whole", "port=5")
    assert ports("--env", "Test") == ["0", "5", "2"]
    folder.write({"environments/Test/jobs/Apart.yaml": "port: 3"})
    folder.ok("set", "db.folder=/moved", "--env", "Test")
    folder.ok("push", "-m", "Change a child")
    folder.ok("state", "set", "--env", "Test", "--job", "Whole", "port=6")
    assert ports("--env", "Test") == ["0", "6", "3"]

    diff = folder.ok("runs", "diff", "last", "--format", "json").json
    assert {each["name"]: (each["new"]["value"], each["causes"][0]["kind"]) for each in diff["differences"]} == {
        "folder": ("/moved", "revision"),
        "Apart/port": (3, "revision"),
        "Whole/port": (6, "state"),
    }
    shown = folder.ok("runs", "show", diff["other"]["id"], "--format", "json").json["values"]
    assert {each["name"]: each["value"] for each in shown}["Whole/port"] == 5
    assert ports("--like", diff["other"]["id"]) == ["0", "5", "2"]


def test_a_job_returns_results_through_the_file(build, folder):
    *_, command = build("Returns")
    variables = "variables: {host: &o {required: false, secret: false}, folder: *o, port: *o, password: *o}"
    folder.write(
        {"environments/Test.yaml": "", "schemas/jobs/Returns.yaml": variables + "\nreturns: {at: {type: datetime}}"}
    )
    done = folder.spawn("run", "--env", "Test", "--as", "talend", "--returns", "rows", "--", *command)
    assert (done.status, folder.text("rows")) == (0, '{"at":"2026-01-02T03:04:05"}\n'), done.err


@pytest.mark.parametrize("release", ["8", "11"])
def test_child_of_parallel_iterations_gets_its_context(build, release):
    launch = delivered(*build("Parallel", release=release), VALUES, children={"Whole": VALUES | {"port": "1"}})
    assert [(job["host"], job["port"]) for job in printed(launch)] == [("db", "5432"), ("db", "1")]


@pytest.mark.parametrize("release", ["8", "11"])
def test_transmitted_context_does_not_erase_what_only_the_child_has(build, release):
    data = VALUES | {"region": "north", "full": "true"}
    _, child = printed(delivered(*build("Transmits", release=release), data, children={"Wider": data}))
    assert (child["region"], child["password"]) == ("north", SECRET)


def test_parent_keeps_its_value_of_the_name_that_leads_a_childs_load(build):
    assert printed(delivered(*build("Silent"), VALUES, children={"Whole": VALUES}))[0] == VALUES


@pytest.mark.parametrize("release", ["8", "11"])
@pytest.mark.parametrize("name", ["OwnPath", "OtherVariable", "EitherPath", "Grandparent"])
def test_path_passed_for_a_childs_load_is_refused(build, name, release):
    problem = refusal(*build(name, release=release), VALUES, children={"Whole": VALUES, "Parallel": VALUES})
    assert (problem.code, f'"{name}" passes folder' in problem.message) == ("implicit-load", True)


def test_transmitted_folder_must_be_the_one_whose_file_was_checked(build, folder):
    folder.write({"own/db.txt": ""})
    job, own = build("OtherFolder"), VALUES | {"folder": str(folder.root / "own")}
    assert "same value" in refusal(*job, VALUES, children={"InFolder": own}).hint
    assert delivered(*job, own, children={"InFolder": own}).warnings == ()


def test_private_load_leaves_out_a_boolean_that_it_would_turn_false(build, folder):
    delivered(*build("Wider"), VALUES | {"region": "1", "full": "1"})
    [file] = folder.root.glob("private*/loads/0/context.txt")
    assert ("region|1" in file.read_text(), "full|" in file.read_text()) == (True, False)


def test_hexadecimal_password_that_an_old_job_would_decrypt_is_refused(build):
    job, unlucky, usual = build("Plain"), "0941bb53d3944b61591cd20c3a7ba48d", "0" * 32
    assert "decrypt" in refusal(*job, VALUES | {"password": unlucky}).message
    data = VALUES | {"password": usual, "host": unlucky}
    assert printed(delivered(*job, data)) == [data]


def test_unknown_child_is_refused(build):
    problem = refusal(*build("Parent"), VALUES, children={"Whole": VALUES})
    assert (problem.code, '"Apart"' in problem.message) == ("unknown-child", True)


@pytest.mark.parametrize("release", ["8", "11"])
@pytest.mark.parametrize("name", ["Whole", "InFolder", "FromOs"])
def test_implicit_load_reads_a_private_file(build, folder, name, release):
    folder.write(dict.fromkeys(("own/db.txt", "own/shop/context.txt", "own/shop/other.txt"), "port|1\n"))
    data = VALUES | {"folder": str(folder.root / ("own/db.txt" if name == "Whole" else "own"))}
    launch = delivered(*build(name, release=release), data, environ={"CONTEXTS": str(folder.root / "own")})
    assert printed(launch) == [data]
    assert (folder.root / launch.environ["CONTEXTS"] / "shop/other.txt").read_text() == "port|1\n"


def test_launchers_own_path_for_the_load_is_overridden(build, folder):
    folder.write({"own.txt": "port|1\n"})
    assert printed(delivered(*build("Whole", '--context_param folder=../own.txt "$@"'), VALUES)) == [VALUES]


@pytest.mark.parametrize("name", ["Fixed", "OsTwice"])
def test_load_that_cannot_be_replaced_must_agree(build, folder, name):
    job, environ = build(name), {"CONTEXTS": str(folder.root)}
    assert "missing" in refusal(*job, VALUES, environ=environ).message
    folder.write({"context.txt": "host|db\r\nport|1\r\npassword|s3cr3t\r\n"})
    assert "override password, port." in refusal(*job, VALUES, environ=environ).message
    folder.write({"context.txt": "host|db\n"})
    assert printed(delivered(*job, VALUES, environ=environ)) == [VALUES]


@pytest.mark.parametrize(("name", "cause"), [("Computed", "Java computes"), ("Table", "database table")])
def test_load_that_cannot_be_seen_is_refused(build, name, cause):
    assert cause in refusal(*build(name), VALUES).message


def test_variable_that_the_context_lacks_is_named(build):
    assert "has folder, password, port, which" in refusal(*build("Plain"), {"host": "db"}).message


@pytest.mark.parametrize("port", ["http", 2**31, " 1"])
def test_value_that_java_would_make_null_is_refused(build, port):
    assert refusal(*build("Plain"), VALUES | {"port": port}).code == "wrong-java-type"


def test_launchers_parameter_is_overridden(build):
    launch = delivered(*build("Plain", '--context_param host=old --context_param other=kept "$@"'), VALUES)
    assert (printed(launch), len(launch.warnings)) == ([VALUES | {"other": "kept"}], 1)


@pytest.mark.parametrize(
    ("fixed", "given"),
    [
        pytest.param('"$@"', ["--context_param", "host=other"], id="in-the-command"),
        pytest.param('"$@"', ["--context_param=password=s3cr3t"], id="as-one-argument"),
        pytest.param('"$@"', ["--context_file=eA=="], id="in-a-file"),
        pytest.param('--context_param password=s3cr3t "$@"', [], id="secret-in-the-launcher"),
        pytest.param('"$@" --context_param host=old', [], id="launcher-has-the-last-word"),
    ],
)
def test_parameter_that_would_win_is_refused(build, fixed, given):
    kind, root, command = build("Plain", fixed)
    assert refusal(kind, root, [*command, *given], VALUES).code == "overriding-argument"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        pytest.param({"before": "export JAVA_TOOL_OPTIONS=-Xmx1g"}, "JAVA_TOOL_OPTIONS", id="replaces-java-options"),
        pytest.param({"before": "java shop.apart_0_1.Apart"}, "several", id="starts-two-jobs"),
        pytest.param({"arguments": "--context=$STAGE"}, "--context", id="computes-its-context"),
    ],
)
def test_edited_launcher_that_would_miss_the_context_is_refused(build, options, cause):
    assert cause in refusal(*build("Plain", **options), VALUES).message


def test_damaged_or_partial_build_is_refused(build, folder):
    job = build("Parent")
    (folder.root / "job/apart_0_1.jar").unlink()
    assert '"Apart"' in refusal(*job, VALUES).message
    folder.write({"job/parent_0_1.jar": "cut off"})
    assert "damaged" in refusal(*job, VALUES).message


@pytest.mark.parametrize("release", ["8", "11"])
@pytest.mark.parametrize("name", ["Assigns", "AssignsAndTransmits", "AssignsAbove"])
def test_path_that_a_parent_assigns_and_passes_is_refused(build, name, release):
    problem = refusal(*build(name, release=release), VALUES, children={"Whole": VALUES, "Parallel": VALUES})
    assert (problem.code, f'"{name}" can change folder' in problem.message) == ("implicit-load", True)


def test_path_that_a_parent_could_transmit_as_a_property_is_refused(build):
    problem = refusal(*build("SetsAProperty"), VALUES, children={"ByFile": VALUES | {"file": "own.txt"}})
    assert "can change file" in problem.message


def test_path_that_a_parent_assigns_but_does_not_pass_is_harmless(build, folder):
    folder.write({"own.txt": "host|old\n"})
    assert printed(delivered(*build("AssignsToItself"), VALUES, children={"Whole": VALUES}))[1]["host"] == "db"


@pytest.mark.parametrize("line", ["folder|/data", "region|south"], ids=["path-of-the-childs-load", "childs-variable"])
def test_parents_load_may_not_reach_a_child(build, folder, line):
    job, children = build("LoadsAndTransmits"), {"Wider": VALUES | {"region": "north", "full": "true"}}
    folder.write({"context.txt": line})
    assert f"set {line.partition('|')[0]}, which" in refusal(*job, VALUES, children=children).message
    folder.write({"context.txt": "host|db\nregion|north\n"})
    assert printed(delivered(*job, VALUES, children=children))[1]["region"] == "north"


def test_parameter_that_would_be_transmitted_over_a_childs_value_is_refused(build):
    job = build("Transmits", '--context_param region=south "$@"')
    problem = refusal(*job, VALUES, children={"Wider": VALUES | {"region": "north", "full": "true"}})
    assert "transmit its --context_param region" in problem.message


@pytest.mark.parametrize("release", ["8", "11"])
def test_job_that_uses_the_path_of_a_load_keeps_its_value(build, folder, release):
    job, data = build("UsesPath", release=release), VALUES | {"folder": "../own.txt"}
    folder.write({"own.txt": "host|old\n"})
    assert "override host" in refusal(*job, data, children={"Whole": data}).message
    folder.write({"own.txt": "host|db\n"})
    assert printed(delivered(*job, data, children={"Whole": data})) == [data, data]


@pytest.mark.parametrize("release", ["8", "11"])
@pytest.mark.parametrize("name", ["TransmitsApart", "PassesApart"])
def test_secret_in_the_arguments_of_an_independent_child_is_refused(build, name, release):
    assert refusal(*build(name, release=release), VALUES, children={"Apart": VALUES}).code == "secret-in-arguments"


def test_empty_password_arrives_empty_or_is_refused(build):
    data = VALUES | {"password": ""}
    assert printed(delivered(*build("Plain"), data)) == [data]
    assert "empty Password" in refusal(*build("Plain", "--context=PRD"), data).message
    assert "empty Password" in refusal(*build("Silent"), VALUES, children={"Whole": data}).message
    wider = data | {"region": "north", "full": "true"}
    assert printed(delivered(*build("Transmits"), data, children={"Wider": wider}))[1]["password"] == ""


TYPED = VALUES | {"mark": ";", "full": "true", "rate": "1.5", "since": "2026-01-02 03:04:05"}


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"mark": None}, id="null-character"),
        pytest.param({"full": ""}, id="empty-boolean"),
        pytest.param({"port": ""}, id="empty-number"),
        pytest.param({"rate": "1e39"}, id="infinite-float"),
        pytest.param({"since": "2026-13-02 03:04:05"}, id="thirteenth-month"),
    ],
)
def test_value_that_a_java_type_would_change_is_refused(build, change):
    problem = refusal(*build("Typed"), TYPED | change)
    assert (problem.code, problem.variable.endswith(*change)) == ("wrong-java-type", True)


def test_newer_build_takes_a_null_character(build):
    assert printed(delivered(*build("Newer"), VALUES | {"mark": None})) == [VALUES]


def test_time_with_a_zone_is_the_same_moment_in_any_zone_of_the_jvm(build):
    moment, environ = (
        datetime.fromisoformat("2026-01-02T03:04:05+01:00"),
        {"JAVA_TOOL_OPTIONS": "-Duser.timezone=Asia/Tokyo"},
    )
    launch = delivered(*build("Typed"), TYPED | {"since": moment}, environ=environ)
    assert printed(launch)[1] == moment.timestamp() * 1000


def for_windows(folder, name, arguments, before=""):
    line = f"java '-Xms256M' -cp '.;../lib/routines.jar;plain_0_1.jar;' shop.plain_0_1.Plain {arguments}"
    folder.write({f"job/{name}": f"{before}\r\n{line}\r\n"})
    return folder.root / "job" / name


@pytest.mark.parametrize(
    ("shell", "name", "forwarding"),
    [
        (["powershell", "-File"], "run.ps1", "$args"),
        ([r"C:\Windows\PowerShell.exe", "-NoProfile", "-ExecutionPolicy", "Bypass", "-f"], "run.ps1", "$args"),
        (["pwsh"], "run.ps1", "$args"),
        (["cmd.exe", "/d", "/c"], "run.bat", "%*"),
    ],
)
def test_launcher_is_found_behind_a_windows_shell(build, folder, shell, name, forwarding):
    kind, root, command = build("Plain")
    script = for_windows(folder, name, f"--context=PRD --context_param host=old {forwarding}")
    launch = delivered(kind, root, [*shell, script], VALUES)
    assert launch.command == (*shell, str(script), "--context_param", "host=db")
    assert printed(launch._replace(command=command)) == [VALUES]


@pytest.mark.parametrize(
    ("option", "arguments", "before", "cause"),
    [
        pytest.param("-Command", "$args", "", "a shell command starts", id="command"),
        pytest.param(
            "-File", "--context_param host=old %*", "", "cannot be passed as an argument", id="forwards-nothing"
        ),
        pytest.param("-File", "$args", "$Env:JAVA_TOOL_OPTIONS = '-Xmx1g'", "replaces", id="replaces-java-options"),
    ],
)
def test_powershell_launcher_that_would_miss_the_context_is_refused(build, folder, option, arguments, before, cause):
    kind, root, _ = build("Plain")
    command = ["powershell", option, for_windows(folder, "run.ps1", arguments, before)]
    assert cause in refusal(kind, root, command, VALUES).message
