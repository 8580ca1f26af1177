"""HEAD installs as users install it, and works away from the checkout. It needs the network, and `.ci/install`."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from contextlib import suppress
from importlib.metadata import distributions, requires
from importlib.util import find_spec
from pathlib import Path

import pytest
import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from configsvc.model.problems import Status
from tests.support import client_package
from tests.support.loopback import staying_on_loopback
from tests.support.processes import TOOLS, serving
from tests.support.servers import SERVER_ENVIRON, running_server
from tests.support.shared import ROOT
from tests.support.workspaces import Result, clean_environ

PYTHONS = ["3.11", "3.12", "3.13"]
DRIVERS = ["mssql", "mysql", "oracle", "postgres"]
CLOUDS = {"aws": "{aws: prod/hr}", "azure": "{azure: prod-vault/hr}", "gcp": "{gcp: prod-project/hr}"}
"""Each cloud's extra, and a reference that needs it."""
ON_THE_LOWEST = [
    "tests/commands/secret/test_reseal.py",
    "tests/connections/test_connect.py",
    "tests/formats/test_real_readers.py",
    "tests/providers/test_aws.py",
    "tests/providers/test_azure.py",
    "tests/providers/test_gcp.py",
    "tests/providers/vault/test_auth.py",
    "tests/providers/vault/test_tls_and_outages.py::test_trusted_server",
    "tests/sdk/test_context_settings.py",
    "tests/server/fetch/test_spring.py",
    "tests/server/auth/test_oidc.py",
    "tests/db/test_migrate.py",
    "tests/server/web/test_bad_input.py",
]
"""Quick, and between them they use most of the libraries."""
ON_THE_CLIENTS_LOWEST = [
    "tests/cli/test_get.py",
    "tests/commands/run/test_each.py::test_a_sheet_of_notes_is_passed_over",
    "tests/commands/run/test_like.py::test_a_repeat_names_and_passes_its_values_as_the_run_did",
    "tests/commands/shared/test_offline_cache.py::test_old_values_never_pass_for_current",
    "tests/formats/test_loading.py",
    "tests/formats/test_loading_encodings.py",
    "tests/providers/test_aws.py::test_all_keys_and_the_whole_text_come_from_one_read",
    "tests/providers/test_sealed.py",
    "tests/providers/vault/test_tls_and_outages.py::test_trusted_server",
    "tests/providers/vault/test_adapter.py::test_persistent_error_is_named",
    "tests/runner/talend/test_deliver.py::test_hexadecimal_password_that_an_old_job_would_decrypt_is_refused",
    "tests/runner/test_masking.py",
    "tests/sdk/test_context_settings.py",
]
"""Between them they use the client's libraries, where old versions differ."""


def run(*command, status=0, cwd=None, env=None):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, cwd=cwd, env=environ(env), timeout=900, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


def environ(extra=None):
    """pip would spend most of its time compiling modules that nothing imports. Python compiles the others, once."""
    found = clean_environ({"PIP_COMPILE": "0", "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": ""} | (extra or {}))
    return found | {"PATH": os.pathsep.join([found["PATH"], os.path.dirname(sys.executable)])}


def tool(name):
    return Path(sys.executable).with_name(name)


def python(version):
    return (TOOLS / f"python{version}").resolve(strict=True)


def project(root):
    return tomllib.loads((root / "pyproject.toml").read_text())["project"]


def requirements_of(root, *extras):
    return [Requirement(line) for extra in extras for line in project(root)["optional-dependencies"][extra]]


def requirements(root):
    return [*map(Requirement, project(root)["dependencies"]), *requirements_of(root, *DRIVERS, *CLOUDS)]


def write_lower_bounds(file, found):
    file.write_text("".join(f"{each.name}=={Version(str(each.specifier).removeprefix('>='))}\n" for each in found))


def names(found):
    return {canonicalize_name(each.name) for each in found}


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder)
    return folder


@pytest.fixture(scope="session")
def wheel(clone, tmp_path_factory):
    """Built from the sdist, which lies beside it."""
    folder = tmp_path_factory.mktemp("dist")
    run(tool("uv"), "build", "--python", sys.executable, "--out-dir", folder, clone)
    return next(folder.glob("*.whl"))


def test_the_lower_bounds_install_and_work(tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    (clone / ".tools").symlink_to(TOOLS.parent)
    (tmp_path / "shared").symlink_to(ROOT.parent / "shared")
    write_lower_bounds(tmp_path / "lowest.txt", requirements(clone))
    lowest, extras = tmp_path / "venv/bin/python", ",".join(["test", *DRIVERS])

    run(tool("uv"), "venv", "--python", python(PYTHONS[0]), tmp_path / "venv")
    run(tool("uv"), "pip", "install", "--python", lowest, "-c", tmp_path / "lowest.txt", "-e", f"{clone}[{extras}]")

    run(
        lowest,
        "-c",
        "import sqlalchemy as s; s.create_engine('mssql+pymssql://'); s.create_engine('oracle+oracledb://')",
    )
    run(lowest, "-m", "pytest", "-q", *ON_THE_LOWEST, cwd=clone)


def test_the_wheel_holds_the_whole_package_whether_from_the_sdist_or_not(clone, wheel, tmp_path):
    run(tool("uv"), "build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path, clone)
    tracked = run("git", "ls-files", "configsvc", "schemas", "environments", cwd=clone).splitlines()

    assert contents(tmp_path / wheel.name) == contents(wheel)
    assert {name for name in contents(wheel) if ".dist-info/" not in name} == {
        name if name.startswith("configsvc/") else f"configsvc/example/{name}" for name in tracked
    }
    assert "configsvc/py.typed" in contents(wheel)
    run(tool("twine"), "check", "--strict", wheel, *wheel.parent.glob("*.tar.gz"))


def test_what_is_imported_is_declared():
    declared = names(requirements(ROOT))
    source = "".join(file.read_text() for file in (ROOT / "configsvc").rglob("*.py"))
    statements = re.findall(r"(?m)^\s*(?:from ([\w.]+) import (\w*)|import ([\w.]+)(?: as \w+)?(?:$|  #))", source)
    # Several distributions share the packages azure and google, so the owner is found by the module's file.
    owners = {str(file.locate()): found for found in distributions() for file in found.files or ()}
    imported = names(
        owners[find_spec(package or module).origin or find_spec(f"{package}.{name}").origin]
        for package, name, module in set(statements)
        if (package or module).partition(".")[0] not in {*sys.stdlib_module_names, "configsvc", "airflow"}
    )
    # A cloud's library takes its credentials and errors from packages whose versions it chooses, such as botocore.
    of_clouds = names(
        Requirement(line) for found in requirements_of(ROOT, *CLOUDS) for line in requires(found.name) or ()
    )

    assert imported - declared - of_clouds == set()
    assert declared - imported == {"python-multipart", "uvloop", "pymssql", "oracledb"}, "Only libraries load these."


@pytest.mark.parametrize("installer", ["pip", "pipx"])
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", PYTHONS)
def test_an_installation_works(version, source, installer, clone, wheel, tmp_path, tmp_path_factory):
    package = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    ctx, work = tmp_path / "bin/ctx", tmp_path / "demo"
    env = {
        "PIPX_HOME": str(tmp_path / "pipx"),
        "PIPX_BIN_DIR": str(ctx.parent),
        "PIPX_MAN_DIR": str(tmp_path / "man"),
        "PIPX_SHARED_LIBS": str(tmp_path_factory.getbasetemp() / f"pipx-{version}"),
        "PIPX_DEFAULT_BACKEND": "pip",
        "CTX_CACHE_DIR": str(tmp_path / "cache"),
    }
    if installer == "pip":
        run(python(version), "-m", "venv", tmp_path)
        run(tmp_path / "bin/pip", "install", package)
    else:
        run(tool("pipx"), "install", "--python", python(version), package, env=env)

    run(ctx, "init", work, env=env)
    assert "hr.prod.example.com" in run(ctx, "export", "--env=Production", cwd=work, env=env)
    run(ctx, "push", "-m", "Start", cwd=work, env=env)
    job = ["run", "--env=Production", "--job=load_employees", "--", "printenv", "host"]
    assert "hr.prod.example.com" in run(ctx, *job, cwd=work, env=env)
    check_serving(ctx, work, env)
    if (version, source) == (PYTHONS[-1], "wheel"):
        check_adding_a_driver(ctx, work, env)
        check_sealing(ctx, work, env)
        check_missing_clouds(ctx, work, env)
    shutil.rmtree(tmp_path)  # Each takes hundreds of megabytes.


@pytest.fixture(scope="session")
def client_wheel(clone, tmp_path_factory):
    """Built from the sdist, which lies beside it."""
    folder = tmp_path_factory.mktemp("client-dist")
    run(tool("uv"), "build", "--python", sys.executable, "--out-dir", folder, clone / client_package.FOLDER)
    return next(folder.glob("*.whl"))


def test_the_clients_wheel_holds_its_part_of_the_source_whether_from_the_sdist_or_not(clone, client_wheel, tmp_path):
    source = clone / client_package.FOLDER
    run(tool("uv"), "build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path, source)
    tracked = run("git", "ls-files", "configsvc/*.py", "configsvc/py.typed", cwd=clone).splitlines()

    assert contents(tmp_path / client_wheel.name) == contents(client_wheel)
    assert {name for name in contents(client_wheel) if ".dist-info/" not in name} == set(
        filter(client_package.is_shipped, tracked)
    )
    run(tool("twine"), "check", "--strict", client_wheel, *client_wheel.parent.glob("*.tar.gz"))


@pytest.mark.parametrize("source", ["folder-with-the-newest", "git-with-the-lowest"])
def test_the_client_installs_and_works(source, clone, tmp_path):
    venv = tmp_path / "venv"
    run(python(PYTHONS[-1 if source.startswith("folder") else 0]), "-m", "venv", venv)
    if source.startswith("folder"):
        run(venv / "bin/pip", "install", clone / client_package.FOLDER)
    else:
        write_lower_bounds(tmp_path / "lowest.txt", map(Requirement, client_package.PROJECT["dependencies"]))
        package = f"configsvc-client @ git+file://localhost{clone}#subdirectory={client_package.FOLDER}"
        run(venv / "bin/pip", "install", "-c", tmp_path / "lowest.txt", package)

    assert not re.search("(?i)sqlalchemy|granian|starlette|pydantic", run(venv / "bin/pip", "list"))
    assert "(configsvc-client)" in run(venv / "bin/ctx", "--version")
    assert "needs the full package" in run(venv / "bin/ctx", "serve", status=Status.INVALID)
    with running_server(f"sqlite:///{tmp_path}/store.db", SERVER_ENVIRON) as server:
        hosted = server.project().publish(client_package.FILES).allow("Prod", "env:SERVER_SECRET")
        env = environ(hosted.environ | {"CTX_ENV": "Prod", "PATH": f"{venv}/bin:{os.defpath}"})

        def ctx(*args):
            done = subprocess.run([venv / "bin/ctx", *args], cwd=tmp_path, env=env, capture_output=True, text=True)
            return Result(done.returncode, done.stdout, done.stderr)

        client_package.check_a_runners_day(ctx)
    shutil.rmtree(venv)


def test_a_runners_tests_pass_on_the_clients_lower_bounds(tmp_path):
    """The tests need the full package, so the old libraries are put in front of this environment's."""
    lowest, libraries = tmp_path / "lowest.txt", tmp_path / "libraries"
    extras = requirements_of(ROOT / client_package.FOLDER, "aws", "pydantic")
    write_lower_bounds(lowest, [*map(Requirement, client_package.PROJECT["dependencies"]), *extras])

    run(tool("uv"), "pip", "install", "--python", sys.executable, "--target", libraries, "-r", lowest)

    run(sys.executable, "-m", "pytest", "-q", *ON_THE_CLIENTS_LOWEST, cwd=ROOT, env={"PYTHONPATH": str(libraries)})


def check_serving(ctx, work, env):
    token = re.search(r"ctx_[\w-]{43}", run(ctx, "token", "create", "me", "--role=admin", cwd=work, env=env))[0]
    browser = requests.Session()
    browser.trust_env = False

    def is_ready(port):
        with suppress(requests.ConnectionError):
            return browser.get(f"http://127.0.0.1:{port}/healthz", timeout=60).ok

    log, options = work.with_name("serve.log"), {"cwd": work, "env": environ(env)}
    with serving(lambda port: [ctx, "serve", f"--port={port}"], is_ready, log, signal.SIGTERM, **options) as port:
        url = f"http://127.0.0.1:{port}"
        page = browser.post(f"{url}/ui/sign-in", {"project": "default", "token": token}, timeout=60)
        assert "hr_db" in page.text
        assets = re.findall(r'<link [^>]*href="(/[^"]+)"', page.text)
        assert [browser.get(url + asset, timeout=60).status_code for asset in assets] == [200, 200]
        remote = env | {"CTX_URL": url, "CTX_TOKEN": token}
        assert run(ctx, "get", "hr_db.host", "--env=Production", cwd=work.parent, env=remote) == "hr.prod.example.com\n"


def check_adding_a_driver(ctx, work, env):
    env = env | {"CTX_DATABASE_URL": f"postgresql:///ctx?host={work}"}
    command = re.search(r"Run: (.+)", run(ctx, "log", status=Status.INVALID, cwd=work, env=env))[1]
    run("sh", "-c", command, env=env)
    assert "nothing is listening there" in run(ctx, "log", status=Status.UNREACHABLE, cwd=work, env=env)


def check_sealing(ctx, work, env):
    env = env | {"CTX_AGE_KEY_FILE": str(work.with_name("age.key"))}
    run(ctx, "secret", "keygen", "-o", env["CTX_AGE_KEY_FILE"], "--env=Production", cwd=work, env=env)
    run("sh", "-c", 'printf canary | "$0" secret set hr_db.password --env=Production', ctx, cwd=work, env=env)
    assert run(ctx, "get", "hr_db.password", "--env=Production", "--draft", "--reveal", cwd=work, env=env) == "canary\n"


def check_missing_clouds(ctx, work, env):
    work = work.with_name("clouds")
    for path in ("schemas", "environments/Prod"):
        (work / path).mkdir(parents=True)
    (work / "schemas/db.yaml").write_text("variables:\n  password: {secret: true}\n")
    for extra, reference in CLOUDS.items():
        (work / "environments/Prod/db.yaml").write_text(f"password: {reference}\n")
        with staying_on_loopback(work.parent):
            guarded = env | {"PYTHONPATH": os.environ["PYTHONPATH"]}
            run(ctx, "validate", cwd=work, env=guarded)
            error = run(ctx, "validate", "--live", status=Status.INVALID, cwd=work, env=guarded)
        command = re.search(r"Run: (.+)", error)[1]
        assert set(map(Requirement, re.findall(r'"(.+?)"', command))) == set(requirements_of(ROOT, extra))
