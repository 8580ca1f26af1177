"""A context for built Talend jobs, against Java stand-ins that load theirs in the same way."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from configsvc.runner.deliveries import identify
from tests.runner.delivering import SECRET, STAND_INS, delivered, printed, refusal
from tests.support.awkward import AWKWARD
from tests.support.workspaces import CTX

VALUES = {"host": "db", "password": SECRET, "folder": "/data", "port": "5432"}
LOAD = "Implicit_Context_RegexProcess"
APART = (
    'new ProcessBuilder("java", "-cp", "apart_0_1.jar:../lib/routines.jar", "shop.apart_0_1.Apart", "--context=Gone")'
)
TRANSMIT = """context.synchronizeContext();
    for (Object key : Collections.list(context.propertyNames()))
        list.add("--context_param " + key + "=" + context.get(key));"""


def passing(value):
    return f'Object value = {value}; if (value != null) list.add("--context_param folder=" + value);'


def calling(child, passed=""):
    """As a tRunJob does."""
    run = f"new shop.{child.lower()}_0_1.{child}().run(list.toArray(new String[0]));"
    return f"List<String> list = new ArrayList<>(); {passed} {run}"


def in_parallel(code):
    return f"class Iteration {{ void run() throws Exception {{ {code} }} }} new Iteration().run();"


JOBS = {
    "Plain": {},
    "Apart": {},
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
        usual = {"METHOD": "idle", "PATH": '""', "AFTER": "", "FIELDS": ""}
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
    folder.write({"ctx.yaml": "", "schemas/db.yaml": "variables: {host: , password: , folder: }"})
    folder.write({"environments/Test/db.yaml": "{host: db, password: x, folder: /data}"})
    for port, name in enumerate(("Parent", "Whole", "Apart")):
        folder.write({f"schemas/jobs/{name}.yaml": f"uses: [db]\nvariables: {{port: {{type: int, default: {port}}}}}"})
    run = [CTX, "run", "--env", "Test", "--as", "talend", "--", *command]
    done = subprocess.run(
        run, cwd=root, env={"PATH": os.environ["PATH"]}, stdout=subprocess.PIPE, check=True, timeout=120
    )
    assert [json.loads(line)["port"] for line in done.stdout.splitlines()] == ["0", "1", "2"]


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
