"""The claims and headers of Entra ID, Okta, Google and Keycloak, sent by a provider on loopback."""

import pytest

from configsvc.model.problems import Refusal
from configsvc.server.auth import oidc
from configsvc.server.auth.oidc import no_group
from configsvc.server.settings import Settings

ANA, ETL = {"email": "Ana@example.com"}, {"groups": ["etl"]}
VERIFIED = ANA | {"email_verified": True}


@pytest.fixture
def sign_in(provider):
    def through(claims, user_info=None, header=None, **settings):
        given = Settings(**provider.settings | settings)
        address, attempt = oidc.start(given)
        return oidc.finish(given, attempt, **provider.authorize(address, claims, user_info, **header or {}))

    return through


@pytest.mark.parametrize(
    ("claims", "user_info", "name"),
    [
        pytest.param(ANA, {"sub": "s1"} | VERIFIED | ETL, "ana@example.com", id="okta-thin-token"),
        pytest.param(ANA | ETL, None, "s1", id="entra-unverified-address"),
        pytest.param(ETL, None, "s1", id="user-info-fails-but-is-not-needed"),
        pytest.param(ANA | ETL | {"email_verified": "true"}, None, "ana@example.com", id="verified-as-text"),
        pytest.param(ANA | ETL | {"email_verified": "false"}, None, "s1", id="unverified-as-text"),
        pytest.param(ETL | {"aud": ["configsvc", "api"], "azp": "configsvc"}, None, "s1", id="two-audiences"),
        pytest.param({"email": "boss@example.com"}, {"sub": "s1"} | VERIFIED | ETL, "s1", id="another-is-verified"),
        pytest.param(ETL, {"sub": "s1", "groups": ["platform"]}, "s1", id="the-id-token-wins"),
    ],
)
def test_a_persons_name_and_groups(sign_in, claims, user_info, name):
    person = sign_in(claims, user_info)

    assert (person.name, person.groups) == (f"oidc:{name}", ("etl",))


@pytest.mark.parametrize("header", [{"ver": "1.0"}, {"nonce": "n", "rh": "0.A"}, {"x5c": ["A" * 2000]}])
def test_an_extra_header_is_ignored(sign_in, header):
    assert sign_in(ETL, header=header).groups == ("etl",)


def test_signed_user_info_is_read_and_checked(sign_in, provider):
    signed, other = (provider.signed({"sub": "s1", "groups": [group]}) for group in ("etl", "platform"))

    assert sign_in({}, signed).groups == ("etl",)
    with pytest.raises(Refusal, match="bad_signature"):
        sign_in({}, f"{other.rpartition('.')[0]}.{signed.rpartition('.')[2]}")


@pytest.mark.parametrize(
    ("claim", "claims", "groups"),
    [
        pytest.param("realm_access.roles", {"realm_access": {"roles": ["etl"]}}, ("etl",), id="keycloak-roles"),
        pytest.param("https://example.com/g", {"https://example.com/g": ["etl"]}, ("etl",), id="a-name-with-dots"),
        pytest.param("roles", {"roles": ["etl"], "_claim_names": {"groups": "src1"}}, ("etl",), id="entra-app-roles"),
        pytest.param("hd", {"hd": "example.com"}, ("example.com",), id="google-domain"),
        pytest.param("email", VERIFIED, ("ana@example.com",), id="google-address"),
        pytest.param("email", ANA, (), id="an-unverified-address-allows-nothing"),
    ],
)
def test_groups_from_another_claim(sign_in, claim, claims, groups):
    assert sign_in(claims, oidc_groups_claim=claim).groups == groups


@pytest.mark.parametrize(
    ("claims", "user_info", "header", "said"),
    [
        pytest.param({"_claim_names": {"groups": "src1"}}, None, {}, "group overage", id="overage"),
        pytest.param({"hasgroups": True}, None, {}, "group overage", id="overage-as-a-flag"),
        pytest.param({}, {"sub": "s2"} | ETL, {}, "about someone else", id="anothers-user-info"),
        pytest.param({}, None, {}, "user info answered with status 401", id="needed-user-info-fails"),
        pytest.param({}, ["etl"], {}, "not OpenID Connect", id="user-info-is-a-list"),
        pytest.param(ETL, None, {"ver": 1, "crit": ["ver"]}, "unsupported_header", id="a-critical-header"),
        pytest.param(ETL | {"iss": "accounts.google.com"}, None, {}, "invalid_claim", id="googles-name-from-another"),
        pytest.param(ETL | {"aud": "other"}, None, {}, "invalid_claim", id="another-audience"),
    ],
)
def test_a_refusal_names_its_cause(sign_in, claims, user_info, header, said):
    with pytest.raises(Refusal, match=said):
        sign_in(claims, user_info, header)


def test_google_may_leave_the_scheme_out_of_its_issuer(sign_in, monkeypatch):
    discover = oidc._discover
    monkeypatch.setattr(oidc, "_discover", lambda given: discover(given) | {"issuer": "https://accounts.google.com"})

    assert sign_in(ETL | {"iss": "accounts.google.com"}).name == "oidc:s1"


def test_entras_address_for_all_tenants_is_refused_with_the_right_one(sign_in, provider, monkeypatch):
    monkeypatch.setattr(provider, "issuer", provider.url + "/{tenantid}/v2.0")

    with pytest.raises(Refusal) as refused:
        sign_in(ETL)

    assert "tenant's ID" in refused.value.problems[0].hint


@pytest.mark.parametrize(("claims", "hint"), [({}, "Okta needs `groups`"), ({"groups": ["/etl"]}, "as /NAME")])
def test_a_person_in_no_group_learns_what_an_admin_should_check(sign_in, claims, hint):
    settings = Settings(oidc_groups=[{"group": "etl", "roles": ["viewer"]}])

    assert hint in no_group(settings, sign_in(claims, {"sub": "s1"})).problems[0].hint
