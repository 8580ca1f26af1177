"""Which references an allowance pattern lets the server read."""

import pytest

from configsvc.model.definitions import Reference
from configsvc.model.problems import Refusal
from configsvc.store.local.allowances import check_pattern, is_allowed

ENVIRON = {"DIR": "/run/secrets", "UP": "/run/secrets/..", "CTX_DATABASE_URL": "postgresql://"}


@pytest.mark.parametrize(
    ("patterns", "reference", "allowed"),
    [
        pytest.param("", "env:A", False, id="nothing-at-first"),
        pytest.param("vault:secret/prod/*", "vault:secret/prod/a/b#key", True, id="star-takes-slashes"),
        pytest.param("vault:secret/prod/*", "vault:secret/production/a#key", False, id="a-longer-name"),
        pytest.param("vault:secret/prod/*", "vault:secret/PROD/a#key", False, id="letter-case"),
        pytest.param("vault:secret/hr", "vault:secret/hr#any", True, id="all-keys"),
        pytest.param("vault:secret/hr", "vault:secret/hr/more#any", False, id="not-below"),
        pytest.param("vault:secret/*/db", "vault:secret/a/db#any", True, id="all-keys-with-a-star"),
        pytest.param("vault:secret/*/db", "vault:secret/a/root#x/db", False, id="a-key-that-spells-the-path"),
        pytest.param("vault:secret/*#user", "vault:secret/hr#user", True, id="one-key"),
        pytest.param("vault:secret/*#user", "vault:secret/hr#password", False, id="another-key"),
        pytest.param("vault:secret/h?", "vault:secret/hr#key", False, id="only-star-is-special"),
        pytest.param("vault:secret/[a]", "vault:secret/[a]#key", True, id="brackets-are-text"),
        pytest.param("vault:*", "vault:auth/token/lookup-self#id", False, id="the-servers-vault-token"),
        pytest.param("vault:cubbyhole/a", "vault:cubbyhole/a#key", True, id="its-own-by-name"),
        pytest.param("env:*", "vault:secret/hr#key", False, id="another-kind"),
        pytest.param("env:HR_*", "env:HR_PASSWORD", True, id="a-variable"),
        pytest.param("env:*", "env:CTX_DATABASE_URL", False, id="the-servers-database"),
        pytest.param("env:*", "env:vault_token", False, id="the-servers-login-on-windows"),
        pytest.param("env:PGHOST", "env:PGHOST", True, id="its-own-variable-by-name"),
        pytest.param("env:AWS_*", "env:AWS_SECRET_ACCESS_KEY", False, id="the-servers-cloud-key"),
        pytest.param("env:*", "env:AWS_SECURITY_TOKEN", False, id="the-session-tokens-other-name"),
        pytest.param("env:AWS_*", "env:AWS_REGION", True, id="a-clouds-other-setting"),
        pytest.param("env:*", "env:ACTIONS_ID_TOKEN_REQUEST_TOKEN", False, id="the-servers-github-login"),
        pytest.param("aws:prod/*", "aws:prod/hr#password", True, id="a-cloud-secret"),
        pytest.param("aws:prod/*", "aws:dev/hr#prod/hr", False, id="a-key-that-spells-the-name"),
        pytest.param("aws:prod/hr#user", "aws:prod/hr", False, id="one-key-is-not-the-whole-secret"),
        pytest.param("aws:prod/*", "aws:arn:aws:secretsmanager:eu-west-1:111122223333:secret:prod/hr", False, id="arn"),
        pytest.param("ssm:/prod/*", "ssm:/production/hr", False, id="a-longer-parameter-path"),
        pytest.param("azure:etl/*", "azure:etl-prod/hr", False, id="another-key-vault"),
        pytest.param("gcp:etl-prod/*", "gcp:etl-prod/hr#password", True, id="a-google-project"),
        pytest.param("sops:dev/*", "sops:dev/db.yaml#password", True, id="a-plug-in"),
        pytest.param("sops:dev/*", "sops:dev/../prod/db.yaml#password", False, id="dot-dot-in-a-plug-ins-path"),
        pytest.param("sops:dev/*", r"sops:dev/..\prod/db.yaml", False, id="dot-dot-on-windows"),
        pytest.param("file:/run/secrets/*", "file:/run/secrets/hr", True, id="a-file"),
        pytest.param("file:/run/secrets/*", "file:/run/secrets/../../etc/hr", False, id="dot-dot"),
        pytest.param("file:/run/secrets/*", "file:${env:DIR}/hr", False, id="a-variable-not-allowed"),
        pytest.param("file:/run/secrets/* env:DIR", "file:${env:DIR}/hr", True, id="a-variable-allowed"),
        pytest.param("file:/run/secrets/* env:UP", "file:${env:UP}/hr", False, id="dot-dot-in-a-variable"),
        pytest.param("file:*", "file:/proc/self/environ", False, id="the-servers-variables-as-a-file"),
    ],
)
def test_what_a_pattern_allows(patterns, reference, allowed):
    assert is_allowed(Reference(*reference.split(":", 1)), patterns.split(), ENVIRON) is allowed


@pytest.mark.parametrize("pattern", ["", "*", "secret/*", "env:", "http:x", "file:/a/../b", "env:A\n"])
def test_a_pattern_that_could_match_nothing_is_refused(pattern):
    with pytest.raises(Refusal, match="not a valid reference pattern"):
        check_pattern(pattern)
