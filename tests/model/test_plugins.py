"""Plug-ins that are missing, broken or unused. test_references.py tests one that works."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.mock_kind import MOCK, install
from tests.support.servers import CANARY, running_server
from tests.support.workspaces import clean_environ, one_group

FILES = {
    "schemas/db.yaml": "variables:\n  login: {secret: true}\n",
    "schemas/app.yaml": "variables:\n  home: {default: {env: APP_HOME, default: /app}}\n",
    "environments/Prod/db.yaml": "login: {mock: locker/prod/db}\n",
}
HEAD = "from configsvc.plugins import SecretStore\nclass Store(SecretStore):\n    def fetch(self, *args): ...\n"


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        pytest.param(f"raise OSError({CANARY!r})", "importing it failed with OSError", id="raises"),
        pytest.param("import sys; sys.exit(0)", "importing it failed with SystemExit", id="exits"),
        pytest.param("import no_such_library", "it needs the module no_such_library", id="lacks a library"),
        pytest.param("Store = dict", "faulty:Store is not a subclass", id="another class"),
        pytest.param(f"{HEAD}    credentials = 'TOKEN'", "its `credentials` is not a tuple", id="no comma"),
        pytest.param(f"{HEAD}    name_pattern = '('", "its `name_pattern` is not a regular", id="bad pattern"),
        pytest.param(
            f"{HEAD}    def __init__(self, e, f): e[{CANARY!r}]", "starting it failed with KeyError", id="init"
        ),
    ],
)
def test_a_broken_plugin_fails_only_its_own_references(folder, site, source, cause):
    (site / "faulty.py").write_text(source)
    environ = install(site, mock=MOCK, faulty="faulty:Store") | {"MOCK_SECRET": "right"}
    folder.write(one_group("a: {}\nb: {}", "a: {faulty: x}\nb: {mock: locker/b}"))
    result = folder.spawn("export", "--env=Dev", env=environ)

    assert (result.status, result.out) == (1, "")
    assert f"cannot be used: {cause}" in result.err
    assert CANARY not in result.err
    assert folder.spawn("get", "b", "--env=Dev", "--reveal", env=environ).out == "right-latest\n"


def test_two_plugins_of_one_name_are_both_refused(folder, site):
    environ = install(site, "first") | install(site, "second") | {"MOCK_SECRET": CANARY}
    result = folder.write(FILES).spawn("export", "--env=Prod", env=environ)

    assert 'The plug-in "mock" of first and second cannot be used: more than one entry point' in result.err


def test_a_plugin_cannot_replace_a_built_in_kind(folder, site):
    environ = install(site, env=MOCK, literal=MOCK) | {"A": "own", "MOCK_SECRET": CANARY}
    folder.write(one_group("a: {}\nb: {}", "a: {env: A}\nb: {literal: locker/b}"))

    assert folder.spawn("export", "--env=Dev", "--format=json", env=environ).json == {"a": "own", "b": "locker/b"}


def test_a_plugin_is_found_in_a_zip_file(folder, site, tmp_path):
    install(site)
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        for path in site.rglob("*"):
            archive.write(path, path.relative_to(site))

    assert folder.write(FILES).spawn("validate", env={"PYTHONPATH": str(tmp_path / "site.zip")}).status == 0


@pytest.mark.parametrize(
    ("is_secret", "target", "is_named"),
    [("true", f"{CANARY}#key", True), ("true", f"a/{CANARY}", True), ("true", CANARY, False), ("false", "a#b", True)],
)
def test_a_missing_plugin_is_named_unless_the_key_may_be_part_of_a_password(folder, is_secret, target, is_named):
    folder.write(one_group(f"a: {{secret: {is_secret}}}", f"a: {{locker: {target}}}"))

    for result in (folder.run("validate"), folder.run("set", f"a={{locker: {target}}}", "--env=Dev")):
        assert (result.status, 'No plug-in for "locker"' in result.err) == (1, is_named)
        assert ("locker" in result.err) is is_named
        assert "including any server" in result.err
        assert CANARY not in result.both


def test_impact_names_a_missing_plugin(folder):
    assert 'the plug-in "locker"' in folder.write(one_group("a: {}", "a: x")).run("impact", "locker:a/b").err


@pytest.mark.parametrize(
    ("body", "told"),
    [
        pytest.param("(self, *args):\n        self.environ['URL']", "faulty.py, line 4", id="raises"),
        pytest.param(f"(self, *args): return {CANARY!r}", "did not return a Reading", id="returns text"),
        pytest.param("(self, *args): return Reading(b'x')", "not UTF-8 text", id="returns bytes"),
        pytest.param("(self, name): ...", "fetch(self, name, version, timeout)", id="signature"),
    ],
)
def test_a_plugins_author_is_told_where_it_fails(folder, site, body, told):
    head = "from configsvc.plugins import Reading, SecretStore\nclass Store(SecretStore):\n    def fetch"
    (site / "faulty.py").write_text(head + body)
    folder.write(one_group("a: {}", "a: {faulty: x}"))
    result = folder.spawn("export", "--env=Dev", env=install(site, faulty="faulty:Store"))

    assert (result.status, told in result.err, CANARY in result.err) == (1, True, False), result.err


@pytest.mark.parametrize("source", ["import no_such_library", f"{HEAD}    credentials = ('TOKEN')"])
def test_no_job_starts_while_a_plugins_credentials_are_unknown(folder, site, source):
    (site / "faulty.py").write_text(source)
    environ = install(site, faulty="faulty:Store") | {"TOKEN": CANARY}
    job = [sys.executable, "-c", "import os; print(os.environ['TOKEN'])"]
    result = folder.write(one_group("a: {}", "a: x")).spawn("run", "--env=Dev", "--", *job, env=environ)

    assert (result.status, result.out) == (125, "")
    assert "Repair or uninstall" in result.err


@pytest.mark.parametrize("kind", ["env", "file"])
def test_a_server_with_a_broken_plugin_serves_only_what_is_allowed_by_name(folder, site, tmp_path, kind):
    (site / "faulty.py").write_text("import no_such_library")
    environ = install(site, faulty="faulty:Store") | {"TOKEN": CANARY}
    (tmp_path / "token").write_text(CANARY)
    target = "TOKEN" if kind == "env" else tmp_path / "token"
    with running_server(f"sqlite:///{tmp_path}/store.db", environ) as server:
        project = server.project().publish(one_group("a: {}", f"a: {{{kind}: {target}}}"))
        assert folder.spawn("allow", "--env=Dev", f"{kind}:*", env=environ | project.environ).status == 0

        refused = folder.spawn("get", "a", "--env=Dev", env=project.environ)
        assert (refused.status, refused.out, "Repair or uninstall" in refused.err) == (1, "", True)
        assert CANARY in project.allow("Dev", f"{kind}:{target}").request("GET", "environments/Dev/context").text


def modules_of_export(folder, environ):
    code = (
        "import sys; from configsvc.cli.main import ctx; ctx(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, "export", "--env=Dev", "-o", "out.json"]
    return set(subprocess.check_output(command, cwd=folder.root, env=clean_environ(environ), text=True).split())


def test_an_export_of_built_in_kinds_looks_for_no_plugin(folder, site):
    values = "a: {default: x, env: A}\nb: {hosts: [{name: one}], port: 1}"
    folder.write(one_group("a: {}\nb: {type: json}", values))

    unused = {"configsvc.model.cloud_references", "configsvc.model.plugins", "importlib.metadata"}

    assert not unused & modules_of_export(folder, install(site))


def test_json_data_with_one_key_does_not_load_the_metadata_library_if_there_is_no_plugin(folder):
    folder.write(one_group("a: {type: json}", "a: {region: eu/west}"))

    assert "importlib.metadata" not in modules_of_export(folder, {})


def test_a_server_without_the_plugin_refuses_just_its_references(folder, site, tmp_path):
    environ, url = install(site) | {"MOCK_SECRET": CANARY}, f"sqlite:///{tmp_path}/store.db"
    with running_server(url) as server:
        project = server.project()
        remote = environ | project.environ
        direct = environ | {"CTX_DATABASE_URL": url, "CTX_PROJECT": project.name}

        pushed = folder.write(FILES).spawn("push", "-m", "Start", env=remote)
        assert pushed.status == 1
        assert 'No plug-in for "mock"' in pushed.err

        assert folder.spawn("push", "-m", "Start", env=direct).status == 0
        fetched = folder.spawn("export", "--env=Prod", "--at=1", "--reveal", env=remote)
        assert (fetched.status, fetched.out) == (1, "")
        assert "including any server" in fetched.err
        assert project.request("GET", "environments/Prod/context").status_code == 422
        assert folder.spawn("get", "app.home", "--env=Prod", "--at=1", env=remote).out == "/app\n"

        project.publish({"environments/Prod/db.yaml": "login: {env: LOGIN}\n"})
        assert project.direct.head().number == 2


def test_a_plan_cannot_bring_a_name_or_a_version_that_the_installed_plugin_refuses(site):
    (site / "strict.py").write_text(
        "from mock_kind import MockSecrets\nclass Store(MockSecrets):\n    has_versions = False"
    )
    code = """
import pathlib
from configsvc.model.definitions import Reference
from configsvc.providers.registry import Providers
wanted = [Reference("strict", *each) for each in (["locker/a"], ["../admin"], ["locker/a", "2"])]
for found in Providers({"MOCK_SECRET": "x"}, pathlib.Path()).read(wanted).values():
    print(getattr(found, "message", "read").rpartition(": ")[2])
"""
    environ = clean_environ(install(site, strict="strict:Store"))
    printed = subprocess.check_output([sys.executable, "-c", code], env=environ, text=True)

    assert printed.splitlines() == ["read", *["its name or version is not valid."] * 2]
