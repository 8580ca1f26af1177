"""A wildcard over a folder of secrets does not hand out the server's own keys."""

import pytest
from pyrage import x25519

from configsvc.server.fetch.own_credentials import is_own_credential
from configsvc.store.remote.saved_logins import SavedLogin
from tests.server.estate import FILES, LOAD, prod_db, refusal, values
from tests.support.mock_kind import install
from tests.support.servers import running_server


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / ".aws").mkdir()
    for name in ("google.json", ".aws/credentials", "mock.key", ".mock-login", "password"):
        (folder / name).write_text(f"text of {name}")
    (folder / "link").symlink_to("google.json")
    (folder / "age.key").write_text(str(x25519.Identity.generate()))
    return folder


@pytest.fixture(scope="module")
def server(secrets, tmp_path_factory):
    environ = {"CTX_AGE_KEY_FILE": secrets / "age.key", "GOOGLE_APPLICATION_CREDENTIALS": secrets / "google.json"}
    environ |= {"HOME": secrets, "MOCK_SECRET": secrets / "mock.key"}
    environ = {name: str(path) for name, path in environ.items()} | install(tmp_path_factory.mktemp("site"))
    with running_server(f"sqlite:///{tmp_path_factory.mktemp('served')}/store.db", environ) as running:
        yield running


def fetch(server, file, pattern):
    project = server.project().publish(FILES | prod_db(f"password: {{file: {file}}}"))
    return project.allow("Prod", f"file:{pattern}").request("GET", LOAD)


@pytest.mark.parametrize("name", ["link", "google.json", ".aws/credentials", "mock.key", ".mock-login"])
def test_only_its_exact_path_allows_a_credential_of_the_server(server, secrets, name):
    file = secrets / name

    assert values(fetch(server, file, file))["password"] == file.read_text()
    assert refusal(fetch(server, file, secrets / "*")) == (422, "not-allowed")


def test_the_wildcard_allows_the_other_files_of_that_folder(server, secrets):
    assert values(fetch(server, secrets / "password", secrets / "*"))["password"] == "text of password"


@pytest.mark.parametrize("pattern", ["*", "age.key"])
def test_no_pattern_allows_the_key_of_the_sealed_values(server, secrets, pattern):
    assert refusal(fetch(server, secrets / "age.key", secrets / pattern)) == (422, "reads-key")


@pytest.mark.parametrize("variables", [("HOME", "LOCALAPPDATA"), ("XDG_CONFIG_HOME",)], ids=["home", "xdg"])
def test_a_saved_login_is_a_credential_wherever_it_is_kept(tmp_path, variables):
    environ = dict.fromkeys(variables, str(tmp_path))
    SavedLogin(environ, ["https://ctx.example.com"], "default").write("ctx_login_x")
    (saved,) = tmp_path.rglob("*.json")
    (tmp_path / "other").touch()

    assert [is_own_credential(environ, tmp_path, file) for file in (saved, tmp_path / "other")] == [True, False]
