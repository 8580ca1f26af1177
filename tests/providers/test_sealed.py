import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from configsvc.model.definitions import Reading, Reference
from configsvc.model.problems import BadValue, Status
from configsvc.model.sealed import age_file_of, key_id, write_target
from configsvc.providers.registry import Providers
from configsvc.providers.sealed import SealedSecrets, seal
from configsvc.providers.secret_store import Denied
from tests.support.sealed import FIRST, PASSWORD, SECOND, THIRD, holding, sealed_project
from tests.support.workspaces import CTX, codes, one_group, refused, values

TARGET = seal(PASSWORD, [FIRST.public])
KEY_FILE = f"# created: 2026-01-02T03:04:05Z\n# public key: {FIRST.public}\n{FIRST.private}\n"
needs_age = pytest.mark.skipif(not shutil.which("age"), reason="age is not installed")


def opened(environ, target=TARGET, providers=None):
    reference = Reference("sealed", target)
    found = (providers or Providers(environ, Path())).read([reference])[reference]
    return found.reveal() if isinstance(found, Reading) else found


@pytest.fixture
def key_file(tmp_path):
    def write(content):
        (tmp_path / "key.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return {"CTX_AGE_KEY_FILE": str(tmp_path / "key.txt")}

    return write


@pytest.mark.parametrize("text", ["", " a\r\nb\n", "pässwörd 密码 #x", "x" * 70_000])
@pytest.mark.parametrize("key", [FIRST, SECOND])
def test_each_key_opens_exactly_the_text(text, key):
    assert opened(holding(key), seal(text, [FIRST.public, SECOND.public])) == text


@needs_age
def test_age_opens_what_is_sealed_to_its_own_key_and_the_reverse(tmp_path):
    def run(*args, **options):
        return subprocess.run(args, check=True, capture_output=True, **options).stdout

    key = tmp_path / "key.txt"
    run("age-keygen", "-o", key)
    public = run("age-keygen", "-y", key).decode().strip()
    ours = seal("pä\n", [public, FIRST.public])
    theirs = f"{key_id(public)}:{base64.b64encode(run('age', '-r', public, input=b'from age')).decode()}"

    assert run("age", "-d", "-i", key, input=base64.b64decode(ours.partition(":")[2])).decode() == "pä\n"
    assert opened({"CTX_AGE_KEY_FILE": str(key)}, theirs) == "from age"


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(KEY_FILE.replace("\n", "\r\n").encode("utf-8-sig"), id="notepad"),
        pytest.param(KEY_FILE.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(KEY_FILE.encode("utf-16-le"), id="utf-16-without-a-mark"),
        pytest.param(f"# Schlüssel\n\n  {FIRST.private} ".encode("cp1252"), id="code-page-and-spaces"),
        pytest.param(KEY_FILE.replace("\n", " "), id="joined-lines"),
        pytest.param(f'"{FIRST.private.lower()}"', id="quotes-and-lower-case"),
        pytest.param(f"{SECOND.private}\n{KEY_FILE}", id="several-keys"),
    ],
)
def test_a_key_file_is_read_as_people_save_it(key_file, content):
    assert opened(key_file(content)) == PASSWORD


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param("", "has no age private key", id="empty"),
        pytest.param(FIRST.public, "has no age private key", id="the-public-key"),
        pytest.param(f"# {FIRST.private}\n", "has no age private key", id="commented-out"),
        pytest.param(KEY_FILE[:-3], "the key on line 3 of the file", id="cut"),
        pytest.param(b"age-encryption.org/v1\n-> scrypt \xff", "under a passphrase", id="encrypted"),
        pytest.param(KEY_FILE * 1000, "over the limit", id="too-large"),
        pytest.param(SECOND.private, f"which has {SECOND.public[:12]}", id="another-key"),
    ],
)
def test_a_key_file_that_does_not_open_it_is_explained(key_file, content, words):
    problem = opened(key_file(content))

    assert (problem.code, problem.status) == ("secret-denied", Status.DENIED)
    assert words in problem.message
    assert not any(text in repr(problem) for text in (FIRST.private[16:40], SECOND.private[16:40], TARGET[9:40]))


@pytest.mark.parametrize(
    ("environ", "words"),
    [
        ({}, "neither CTX_AGE_KEY_FILE nor CTX_AGE_KEY is set"),
        ({"CTX_AGE_KEY": FIRST.private, "CTX_AGE_KEY_FILE": "key.txt"}, "both"),
        ({"CTX_AGE_KEY_FILE": FIRST.private}, "holds a key, not a path"),
        ({"CTX_AGE_KEY_FILE": "nowhere/key.txt"}, "does not exist"),
        ({"CTX_AGE_KEY_FILE": "."}, "cannot be read"),
        ({"CTX_AGE_KEY": "keys/prod.txt"}, "CTX_AGE_KEY has no age private key"),
    ],
    ids=["unset", "both", "key-as-path", "missing", "folder", "path-as-key"],
)
def test_a_wrong_setting_is_explained(environ, words):
    problem = opened(environ)

    assert words in problem.message
    assert FIRST.private[16:40] not in repr(problem)


@pytest.mark.parametrize(
    "age_file",
    [age_file_of(TARGET)[:-1], age_file_of(TARGET) + b"x", age_file_of(seal(PASSWORD, [SECOND.public]))],
    ids=["cut", "longer", "forged-ids"],
)
def test_a_damaged_value_is_not_blamed_on_the_key(age_file):
    assert opened(holding(FIRST), write_target([FIRST.public], age_file)).code == "sealed-damaged"


def test_only_the_permitted_keys_are_tried():
    store = SealedSecrets({"CTX_AGE_KEY": f"{FIRST.private}\n{SECOND.private}"}, Path())

    assert store.open(TARGET, [FIRST.public]).reveal() == PASSWORD
    with pytest.raises(Denied):
        store.open(TARGET, [SECOND.public])


def test_a_long_lived_provider_sees_a_replaced_key_file(key_file):
    providers = Providers(key_file(SECOND.private), Path())
    assert opened({}, providers=providers).code == "secret-denied"

    key_file(FIRST.private)
    assert opened({}, providers=providers) == PASSWORD

    key_file(THIRD.private)
    assert opened({}, providers=providers).code == "secret-denied"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/stdin")
def test_a_key_from_a_pipe_opens_every_value(folder):
    lines = "".join(f"{name}: {{sealed: '{seal(name, [FIRST.public])}'}}\n" for name in "abc")
    folder.write(one_group("a: {}\nb: {}\nc: {}", lines) | {"environments/Dev.yaml": f"seal_to: {FIRST.public}"})
    command = "export", "--env=Dev", "--format=json", "--reveal"

    assert folder.spawn(*command, env={"CTX_AGE_KEY_FILE": "/dev/stdin"}, input=KEY_FILE).json == {n: n for n in "abc"}


def test_a_key_that_nothing_can_be_sealed_to_is_refused():
    with pytest.raises(BadValue, match="no valid public key"):
        seal("x", ["age1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq5cu47z"])


@pytest.mark.parametrize(
    "value",
    [
        "{env: CTX_AGE_KEY}",
        "{env: ctx_age_key}",
        "{template: 'x${env:CTX_AGE_KEY}'}",
        "{file: '${env:CTX_AGE_KEY_FILE}'}",
    ],
)
def test_a_document_cannot_read_the_variables_with_the_key(value):
    assert codes(refused(one_group("a: {}", f"a: {value}"), environ=holding(FIRST))) == ["reads-key"]


def test_a_plan_from_elsewhere_cannot_read_them_either():
    reference = Reference("env", "CTX_AGE_KEY")

    assert Providers(holding(FIRST), Path()).read([reference])[reference].code == "reads-key"


@pytest.mark.parametrize("from_file", [True, False])
@pytest.mark.parametrize("loads", [True, False])
def test_a_document_cannot_read_a_file_with_the_key(key_file, tmp_path, from_file, loads):
    environ = key_file(KEY_FILE)
    files = one_group("a: {}", "a: x" if loads else "a: {file: key.txt}")
    files |= {"environments/Dev.yaml": "load: {file: key.txt, format: properties}"} if loads else {}
    found = refused(files, environ=environ if from_file else holding(FIRST), folder=tmp_path)

    assert codes(found) == ["reads-key"]


def test_a_job_can_be_given_another_age_key(key_file, tmp_path):
    key_file(SECOND.private)

    assert values(one_group("a: {}", "a: {file: key.txt}"), environ=holding(FIRST), folder=tmp_path) == {
        "a": SECOND.private
    }


@pytest.mark.parametrize("name", ["CTX_AGE_KEY", "CTX_AGE_KEY_FILE"])
def test_a_job_does_not_inherit_the_key_but_a_ctx_inside_it_opens_values(folder, name):
    jobs = {"schemas/jobs/outer.yaml": "uses: [db.host]", "schemas/jobs/inner.yaml": "uses: [db]"}
    folder.write(sealed_project(FIRST) | jobs | {"keys/key.txt": KEY_FILE})
    script = (
        "import os, subprocess, sys\n"
        "print([name for name in os.environ if 'AGE_KEY' in name], flush=True)\n"
        "inner = [sys.executable, '-c', 'import os; print(os.environ[\"password\"][::-1])']\n"
        f"sys.exit(subprocess.call([{CTX!r}, 'run', '--job=inner', '--', *inner], cwd={os.sep!r}))"
    )
    environ = {name: FIRST.private if name == "CTX_AGE_KEY" else "keys/key.txt"}
    result = folder.spawn("run", "--env=Prod", "--job=outer", "--", sys.executable, "-c", script, env=environ)

    assert result.out.splitlines() == ["[]", PASSWORD[::-1]], result.err


def test_a_live_validation_opens_the_values_and_checks_them(folder):
    folder.write(sealed_project(FIRST))
    assert folder.run("validate").status == folder.run("validate", "--live", env=holding(FIRST)).status == 0
    assert folder.run("validate", "--live", env=holding(SECOND)).status == Status.DENIED

    folder.write({"schemas/db.yaml": "variables:\n  host: {}\n  password: {secret: true, type: int}\n"})
    result = folder.run("validate", "--live", env=holding(FIRST))
    assert result.status == Status.INVALID
    assert PASSWORD not in result.both
