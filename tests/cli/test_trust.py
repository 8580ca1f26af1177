import json

import pytest
import trustme

from tests.support.issuers import new_key
from tests.support.state import FILES

GITHUB = "--issuer=https://token.actions.githubusercontent.com"
ADD = "trust", "add", "ci", "--issuer=https://issuer.test", "--audience=ctx", "--role=viewer"
CLAIM = "--claim=sub=nightly"


@pytest.fixture
def published(folder):
    folder.ok("init")
    folder.ok("push", "-m", "Start")
    return folder


def test_trusts_are_added_listed_removed_and_audited_through_a_server(server, folder):
    hosted = server.project().publish(FILES)
    authority, env = trustme.CA(), hosted.environ
    folder.write({"ca.pem": authority.private_key_pem.bytes() + authority.cert_pem.bytes()})
    added = folder.ok(*ADD, CLAIM, "--env=production", "--job=load", "--ca-file=ca.pem", "--format=json", env=env).json
    assert added["ca"] == authority.cert_pem.bytes().decode().strip()
    assert (added["claims"], added["environments"], added["creator"]) == ({"sub": "nightly"}, ["Production"], "admin")
    assert folder.ok("trust", "list", "--format=json", env=env).json == {"trusts": [added]}
    assert "sub=nightly" in folder.ok("trust", "list", env=env).out
    assert "called ci already" in folder.run(*ADD, "--claim=sub=other", env=env).err
    assert "Did you mean" in folder.run("trust", "remove", "cii", env=env).err
    folder.ok("trust", "remove", "ci", env=env)
    assert hosted.direct.trusts.all() == []
    removal, addition = hosted.request("GET", "audit?limit=2").json()["entries"]
    assert (removal["action"], addition["action"]) == ("trust-remove", "trust-add")
    assert addition["detail"]["claims"] == {"sub": "nightly"}


@pytest.mark.parametrize("issuer", ["https://issuer.test", "https://issuer.test/"], ids=["same", "with-a-slash"])
def test_a_trust_that_could_never_apply_is_refused(published, issuer):
    published.ok(*ADD, CLAIM)

    result = published.run("trust", "add", "second", f"--issuer={issuer}", "--audience=ctx", "--role=editor", CLAIM)

    assert "The trust ci accepts the same JWTs already." in result.err


REFUSED = {
    "no-claim": ([], "needs a claim"),
    "everything": (["--claim=sub=*", "--claim=ref=*:*"], "needs a claim"),
    "only-the-audience": (["--claim=aud=ctx"], "needs a claim"),
    "no-pattern": (["--claim=sub"], "KEY=PATTERN"),
    "twice": ([CLAIM, "--claim=sub=other"], "given twice"),
    "any-repository": ([GITHUB, "--claim=ref=refs/heads/main"], "Anyone can get"),
    "any-owner": ([GITHUB, "--claim=sub=repo:*/etl:*"], "Anyone can get"),
    "similar-owners": ([GITHUB, "--claim=repository=acme*"], "Anyone can get"),
    "any-project": (["--issuer=https://gitlab.com/", "--claim=ref_protected=true"], "Anyone can get"),
    "plain-http": ([CLAIM, "--issuer=http://issuer.test"], "https URL"),
    "login": ([CLAIM, "--issuer=https://me:hunter2@issuer.test"], "without a login"),
    "document": ([CLAIM, "--issuer=https://issuer.test/.well-known/openid-configuration"], "not an issuer"),
    "no-audience": ([CLAIM, "--audience="], "printable characters"),
    "any-audience": ([CLAIM, "--audience=*"], "compared exactly"),
    "approver": ([CLAIM, "--role=approver"], "not a person"),
    "runner-everywhere": ([CLAIM, "--role=runner"], "needs --env"),
    "unknown-environment": ([CLAIM, "--env=Prodution"], "Production"),
    "private-key": ([CLAIM, "--keys-file=private.json"], "private or a shared key"),
    "not-keys": ([CLAIM, "--keys-file=other.txt"], "not a JWK Set"),
    "not-a-ca": ([CLAIM, "--ca-file=other.txt"], "PEM certificates"),
    "missing-file": ([CLAIM, "--ca-file=missing"], "cannot be read"),
}


def test_an_unsafe_or_unusable_trust_is_refused(published):
    key = new_key().as_dict(private=True)
    published.write({"private.json": json.dumps({"keys": [key]}), "other.txt": "Hello"})
    for case, (options, cause) in REFUSED.items():
        result = published.run(*ADD, *options)
        assert result.status, case
        assert cause in result.err, case
        assert not any(secret in result.err for secret in ("hunter2", key["d"]))
    assert published.ok("trust", "list", "--format=json").json == {"trusts": []}


def test_a_file_of_keys_may_come_from_powershell(published):
    keys = {"keys": [{"kty": "unknown"}, new_key().as_dict(private=False)]}
    published.write({"keys.json": json.dumps(keys, indent=2).replace("\n", "\r\n").encode("utf-16")})
    added = published.ok(*ADD, CLAIM, "--issuer=kubernetes/cluster", "--keys-file=keys.json", "--format=json").json
    assert json.loads(added["keys"]) == {"keys": keys["keys"][1:]}


def test_a_restore_lists_trusts_or_removes_them(published):
    published.ok(*ADD, GITHUB, "--claim=repository=acme/*")
    published.ok("backup", "store.backup")
    for name, options, count in ("kept", [], 1), ("revoked", ["--revoke-tokens"], 0):
        published.ok("init", name)
        restored = published.ok("-C", name, "restore", published.root / "store.backup", *options)
        assert restored.err.count("trust ci (viewer)") == count
        assert len(published.ok("-C", name, "trust", "list", "--format=json").json["trusts"]) == count
