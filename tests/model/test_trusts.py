import pytest

from configsvc.model.trusts import Accepted

CLAIMS = {
    "iss": "https://issuer.test/",
    "aud": ["other", "ctx"],
    "sub": "repo:acme/etl:ref:refs/heads/main",
    "kubernetes.io": {"namespace": "etl", "pod": {"name": "load-1"}},
    "groups": ["a", "b"],
    "project_id": 42,
    "protected": True,
    "nothing": None,
}


@pytest.mark.parametrize(
    ("name", "pattern", "matches"),
    [
        ("sub", "repo:acme/etl:*", True),
        ("sub", "repo:acme/*:ref:*/main", True),
        ("sub", "repo:acme/etl", False),
        ("sub", "acme/etl:*", False),
        ("sub", "repo:ACME/etl:*", False),
        ("sub", "repo:acme/et?:*", False),
        ("sub", "repo:acme/et[l]:*", False),
        ("kubernetes.io.namespace", "etl", True),
        ("kubernetes.io.pod.name", "load-*", True),
        ("kubernetes.io.pod", "*", False),
        ("groups", "b", True),
        ("groups", "a*b", False),
        ("project_id", "42", True),
        ("protected", "true", True),
        ("nothing", "*", False),
        ("missing", "*", False),
    ],
)
def test_a_claim_matches_its_whole_pattern(name, pattern, matches):
    accepted = Accepted("https://issuer.test", "ctx", {"groups": "a", name: pattern})
    assert accepted.mismatch(CLAIMS) == (None if matches else name)


@pytest.mark.parametrize(
    ("name", "value"), [("iss", "https://issuer.test.evil.test"), ("iss", None), ("aud", "ctx2"), ("aud", None)]
)
def test_the_issuer_and_the_audience_are_compared_exactly(name, value):
    assert Accepted("https://issuer.test", "ctx", {}).mismatch(CLAIMS | {name: value}) == name
