"""A secret of each kind appears where it is asked for, and nowhere else."""

import base64
import gzip
import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import pytest

from configsvc.providers.sealed import generate_key, seal
from tests.server.estate import audited, refusal
from tests.support import mock_kind
from tests.support.servers import running_server
from tests.support.sign_in import signed_in

SECRET = "canary-0f-every-kind-latest"
KEY = generate_key()
JOB = ("--env=Prod", "--job=load")
SCHEMA = """
    variables:
      password: {secret: true}
      unmarked: {}
      note: {required: false}
      url: {default: {template: "db://etl:${password}@host"}}
"""
# It prints the secret, and then how many processes have it among their arguments.
PROGRAM = """
    import os, pathlib
    secret, found = os.environ["password"], 0
    for file in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += secret.encode() in file.read_bytes()
        except OSError:
            pass
    print(secret, secret[::-1], found)
"""


def _sealed(request, tmp_path):
    return f'sealed: "{seal(SECRET, [KEY.public])}"', f"sealed:{KEY.public}", {"CTX_AGE_KEY": KEY.private}


def _aws(request, tmp_path):
    (aws := request.getfixturevalue("aws")).write("prod/db", json.dumps({"password": SECRET}))
    return "aws: prod/db#password", "aws:prod/*", aws.environ


def _ssm(request, tmp_path):
    (aws := request.getfixturevalue("aws")).write_parameter("/prod/db", SECRET)
    return "ssm: /prod/db", "ssm:/prod/*", aws.environ


def _azure(request, tmp_path):
    (vault := request.getfixturevalue("key_vault")).write("etl-prod/db", json.dumps({"password": SECRET}))
    return "azure: etl-prod/db#password", "azure:etl-prod/*", vault.environ


def _gcp(request, tmp_path):
    (manager := request.getfixturevalue("secret_manager")).write("etl-prod/db", SECRET)
    return "gcp: etl-prod/db", "gcp:etl-prod/*", manager.environ


def _plugin(request, tmp_path):
    path = os.pathsep.join([mock_kind.install(tmp_path / "site")["PYTHONPATH"], os.environ["PYTHONPATH"]])
    return "mock: locker/db", "mock:locker/*", {"PYTHONPATH": path, "MOCK_SECRET": SECRET.removesuffix("-latest")}


def has_secret(content):
    content = content.encode() if isinstance(content, str) else content
    with suppress(OSError):
        content = gzip.decompress(content)
    secret = SECRET.encode()
    encoded = (base64.b64encode(secret[start:])[:-4] for start in range(3))
    hashes = (hashlib.new(name, secret).hexdigest()[:12].encode() for name in ("md5", "sha1", "sha256"))
    return any(form in content for form in (secret, secret.hex().encode(), KEY.private.encode(), *encoded, *hashes))


def pages(project):
    """Return the text of the project's pages, by following their links. Of a path, only three queries are followed."""
    browser, found, waiting = signed_in(project), {}, [f"/ui/{project.name}"]
    while waiting:
        url = waiting.pop(0)
        if url not in found and sum(seen.partition("?")[0] == url.partition("?")[0] for seen in found) < 3:
            found[url] = browser.get(url).text
            links = (urljoin(url, link.replace("&amp;", "&")) for link in re.findall(r'href="([^"#]+)', found[url]))
            waiting += [link for link in links if link.startswith(f"/ui/{project.name}/")]
    return found


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="Process arguments are read from /proc")
@pytest.mark.parametrize("store", [_sealed, _aws, _ssm, _azure, _gcp, _plugin], ids=lambda store: store.__name__[1:])
def test_a_secret_appears_only_where_it_is_asked_for(store, request, tmp_path, folder, loopback_only):
    reference, pattern, reader = store(request, tmp_path)
    folder.write(
        {
            "ctx.yaml": "project: default",
            "job.py": PROGRAM,
            "schemas/db.yaml": SCHEMA,
            "schemas/pin.yaml": "variables: {pin: {type: int, secret: true}}",
            "schemas/jobs/load.yaml": "uses: [db]",
            "schemas/jobs/invalid.yaml": "uses: [pin]",
            "environments/Prod.yaml": f"seal_to: [{KEY.public}]",
            "environments/Prod/db.yaml": f"password: {{{reference}}}\nunmarked: {{{reference}}}",
            "environments/Prod/pin.yaml": f"pin: {{{reference}}}",
        }
    )
    rollout = f"set: {{db.password: {{{reference}}}}}\nstages: [{{from: 2020-01-01T00:00Z}}]"
    folder.write({"environments/Prod/rollouts/move.yaml": rollout})
    (served := tmp_path / "served").mkdir()
    elsewhere = {}

    def run(environ, status, *args):
        result = folder.spawn(*args, env=environ)
        assert result.status == status, result.err
        elsewhere[len(elsewhere), *args] = result.err + ("" if "--reveal" in args else result.out)
        return result.out

    def use(environ, *options):
        assert json.loads(run(environ, 0, "export", *JOB, "--format=json", "--reveal", *options))["password"] == SECRET
        printed = run(environ, 0, "run", *JOB, *options, "--", sys.executable, "job.py")
        assert printed.split()[1:] == [SECRET[::-1], "0"]
        run(environ, 0, "export", *JOB, "--format=json", "--mask")
        run(environ, 0, "explain", "url", *JOB)
        run(environ, 1, "export", "--env=Prod", "--job=invalid", "--format=json", "-o", "never.json")

    use(reader)
    run(reader, 1, "validate", "--live")

    with running_server(f"sqlite:///{served}/store.db", reader) as server:
        project = server.project("default")
        run(project.environ | reader, 0, "push", "-m", "First")
        run(project.environ, 0, "allow", "--env=Prod", pattern)
        folder.write({"environments/Prod/db.yaml": f"password: {{{reference}}}\nunmarked: plain"})
        assert "unmarked" in run(project.environ | reader, 0, "diff")
        use(project.environ | {"CTX_CACHE_DIR": str(tmp_path / "cache")}, "--max-stale=1h")
        (loaded := tmp_path / "loaded.properties").write_text(f"note=a copy of {SECRET}")
        run(project.environ, 3, "run", *JOB, "--load", loaded, "--", "sh", "-c", "exit 3")
        loaded.unlink()
        run(project.environ, 125, "run", "--env=Prod", "--job=invalid", "--", "true")
        runs = [project.request("GET", f"runs/{one['id']}") for one in project.request("GET", "runs").json()["runs"]]
        assert [one.json()["outcome"] for one in runs] == ["refused", "failed", "succeeded"]
        assert [given["omitted"] for given in runs[1].json()["details"]["inputs"]] == ["secret", "secret"]
        elsewhere |= {f"run {number}": one.text for number, one in enumerate(runs)}
        assert project.request("GET", "environments/Prod/context?job=load").json()["values"]["unmarked"] == SECRET
        invalid = project.request("GET", "environments/Prod/context?job=invalid")
        assert refusal(invalid)[0] == 422
        audited(project, "failed", 1)
        assert pattern.partition(":")[0] in run(project.environ, 0, "audit", "--action=fetch")
        assert "move" in run(project.environ, 0, "rollout", "list", "--env=Prod")
        assert "rollout move" in run(project.environ | reader, 0, "secret", "list", "--env=Prod")
        run(project.environ, 0, "backup", tmp_path / "backup")
        elsewhere |= (shown := pages(project))
        elsewhere |= {"refusal": invalid.text, "metrics": project.request("GET", "/metrics").text}
        elsewhere["log"] = server.log.read_text()

    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert {"backup", "cache", "served", "workspace"} <= {path.relative_to(tmp_path).parts[0] for path in files}
    assert any("unmarked" in page for page in shown.values())
    assert [place for place, content in (elsewhere | files).items() if has_secret(content)] == []
