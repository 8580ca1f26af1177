"""The source works without the packages that configsvc-client leaves out. `.ci/test_installs.py` really installs it."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from configsvc.cli.main import CLIENT_COMMANDS, COMMANDS
from tests.support.client_package import FILES, LEFT_OUT, PROJECT, check_a_runners_day, is_shipped
from tests.support.shared import ROOT
from tests.support.workspaces import clean_environ

GUARDED = {
    "configsvc/commands/shared/embedded_state.py": "Only `ctx push` copies state.",
    "configsvc/commands/shared/state_renames.py": "It calls require_full_package, or has the embedded store open.",
    "configsvc/commands/shared/stores.py": "It calls require_database_support.",
    "configsvc/commands/state.py": "It calls require_database_support.",
}
"""The modules on a runner's path that import, inside a function, what the client leaves out."""

LOADED_BY_NAME = ("airflow", "formats", "plugins", "providers", "runner", "sdk")
OF_CLOUDS_AND_AIRFLOW = {"airflow", "azure", "boto3", "botocore", "google", "google_crc32c"}


def imported_by(node):
    """Yield each module that the code may import when it runs."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            children = node.orelse
        case ast.Import():
            yield from (alias.name for alias in node.names)
            return
        case ast.ImportFrom():
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            return
        case _:
            children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    for child in children:
        yield from imported_by(child)


@pytest.fixture(scope="module")
def imports():
    """Each file that a runner can reach, with the files and the libraries that it imports."""
    files = {path.relative_to(ROOT).as_posix() for path in (ROOT / "configsvc").rglob("*.py")}
    modules = {re.sub(r"(/__init__)?\.py$", "", file).replace("/", "."): file for file in files}
    entries = {"configsvc", "configsvc.__main__", *(f"configsvc.cli.{name}" for name in CLIENT_COMMANDS)}
    pending = [
        file
        for module, file in modules.items()
        if module in entries or module.rstrip("_") in entries or module.split(".")[1] in LOADED_BY_NAME
    ]
    found = {}
    while pending:
        if (file := pending.pop()) not in found:
            names = set(imported_by(ast.parse((ROOT / file).read_bytes())))
            own = {modules[name] for name in names & modules.keys()}
            found[file] = own, {name.partition(".")[0] for name in names} - {"configsvc", *sys.stdlib_module_names}
            pending += filter(is_shipped, own)
    return found


def test_a_runners_path_imports_nothing_that_is_left_out(imports):
    assert {file for file, (own, _) in imports.items() if not all(map(is_shipped, own))} == GUARDED.keys()


def test_the_client_declares_exactly_the_libraries_on_a_runners_path(imports):
    libraries = {name for _, names in imports.values() for name in names} - OF_CLOUDS_AND_AIRFLOW - {"pydantic_core"}
    owners = packages_distributions()
    declared = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["pydantic"]]

    assert {owners[name][0].lower().replace("_", "-") for name in libraries} == {
        line.partition(">=")[0].lower() for line in declared
    }


def test_both_packages_have_one_version():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    for key in ("version", "requires-python", "scripts"):
        assert PROJECT[key] == full[key]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the client's source, which hides the full package when it is on PYTHONPATH."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "configsvc", folder / "configsvc")
    for package in LEFT_OUT:
        shutil.rmtree(folder / package)
    (folder / "configsvc/db").mkdir()  # As an uninstalled full package can leave it.
    (folder / "configsvc_client-1.0.dist-info").mkdir()
    (folder / "configsvc_client-1.0.dist-info/METADATA").write_text(
        "Name: configsvc-client\nVersion: 1.0\nRequires-Dist: pydantic-settings>=2; extra == 'pydantic'\n"
    )
    return folder


@pytest.fixture
def client(site, folder):
    def spawn(*args, **environ):
        return folder.spawn(*args, env={"PYTHONPATH": str(site), "CTX_ENV": "Prod", "SERVER_SECRET": "s3"} | environ)

    return spawn


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES).allow("Prod", "env:SERVER_SECRET")


def assert_says_what_to_install(result, subject, status=1):
    assert (result.status, result.out) == (status, "")
    assert f"{subject} needs the full package" in result.err
    assert "pipx install" in result.err


def test_it_fetches_runs_records_and_keeps_state(client, hosted):
    check_a_runners_day(lambda *args: client(*args, **hosted.environ))


def test_the_help_lists_its_commands_and_the_version_names_it(client):
    listed = re.findall(r"(?m)^  (\S+)", client("--help").out.partition("Commands:")[2])

    assert listed == [name for name in COMMANDS if name in CLIENT_COMMANDS]
    assert client("--version").out == "ctx, version 1.0 (configsvc-client)\n"


@pytest.mark.parametrize(
    ("args", "subject"),
    [
        pytest.param(["serve"], "`ctx serve`", id="command"),
        pytest.param(["push", "--help"], "`ctx push`", id="help-of-a-command"),
        pytest.param(["state", "move", "job", "old", "new"], "`ctx state move`", id="subcommand"),
        pytest.param(["state", "list"], "The store in .ctx/store.db", id="embedded-state"),
        pytest.param(["export", "--at=1"], "The store in .ctx/store.db", id="embedded-revision"),
    ],
)
def test_what_it_lacks_says_what_to_install(client, folder, args, subject):
    folder.write(FILES)

    assert_says_what_to_install(client(*args), subject)


def test_the_helps_examples_are_commands_that_it_has(client):
    assert {"export"} <= set(re.findall(r"(?m)^ +ctx (\S+)", client("--help").out)) <= CLIENT_COMMANDS


@pytest.mark.parametrize("args", [["export"], ["run", "--", "true"]], ids=["export", "run"])
def test_a_runner_that_names_no_server_is_told_to(client, args):
    assert "set CTX_URL" in client(*args).err


def test_a_database_is_refused_without_its_address(client):
    result = client("export", CTX_DATABASE_URL="host=db password=canary")

    assert_says_what_to_install(result, "A store in a database")
    assert "canary" not in result.err


def test_a_run_from_files_starts_only_if_neither_state_nor_its_record_would_be_lost(client, folder):
    folder.write(FILES)
    stateless = ("run", "--job=report", "--draft", "--", "printenv", "host")
    assert client(*stateless).out == "one\n"

    assert_says_what_to_install(client("run", "--job=load", "--", "echo", "started"), ".ctx/store.db", 125)
    assert_says_what_to_install(client(*stateless, CTX_DATABASE_URL="sqlite:///other.db"), "a database", 125)
    folder.ok("push", "-m", "Start")
    assert_says_what_to_install(client(*stateless), ".ctx/store.db", 125)


def test_an_export_still_protects_the_file_that_it_replaces(client, folder):
    folder.write(FILES | {"kettle.properties": "by_hand=1\n"})

    assert "The file sets by_hand" in client("export", "--job=report", "-o", "kettle.properties").err


def test_completion_offers_only_its_commands(client):
    def complete(words):
        result = client(_CTX_COMPLETE="bash_complete", COMP_WORDS=words, COMP_CWORD=str(words.count(" ")))
        return result.out.split(), result.err

    assert complete("ctx s") == (["plain,state"], "")
    assert complete("ctx push --mess") == ([], "")


def test_context_settings_says_which_extra_it_needs(site):
    code = "import sys; sys.modules['pydantic_settings'] = None; from configsvc import fetch, ContextSettings"
    environ = clean_environ({"PYTHONPATH": str(site)})

    done = subprocess.run([sys.executable, "-c", code], cwd=site, env=environ, capture_output=True, text=True)

    assert re.search(r'ImportError: .*ContextSettings needs the extra `pydantic`.*"pydantic-settings>=2"', done.stderr)


def test_two_versions_in_one_environment_are_refused(tmp_path, folder):
    shutil.copytree(ROOT / "configsvc", tmp_path / "site/configsvc")
    environ = {"PYTHONPATH": str(tmp_path / "site")}
    (tmp_path / "site/configsvc-1.0.dist-info").mkdir()
    (client := tmp_path / "site/configsvc_client-1.0.dist-info").mkdir()
    assert folder.spawn("init", env=environ).status == 0

    client.rename(client.with_name("configsvc_client-1.1.dist-info"))

    assert "configsvc 1.0 and configsvc-client 1.1 have overwritten" in folder.spawn("validate", env=environ).err
