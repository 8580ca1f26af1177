"""Valid and invalid requests generated from OpenAPI get the responses that it describes, and never a 500."""

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.store.estate import DEV, FILES

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def hosted(server):
    return server.project().publish(FILES).publish({DEV: "host: two\n"})


@pytest.fixture(scope="module")
def description(server):
    return schemathesis.openapi.from_dict(server.request("GET", "/openapi.json").json())


def call(case, hosted):
    headers = {"Authorization": f"Bearer {hosted.token}"}
    if isinstance(case.body, dict) and str(case.body.get("address")).strip().lower().startswith("http"):
        case.body["address"] = "env:UNSET_HOOK"  # The server would send to a generated URL.
    with requests.Session() as session:
        session.trust_env = False
        return case.call_and_validate(hosted.server.url, session, headers, checks=CHECKS, allow_redirects=False)


@pytest.mark.parametrize("mode", GenerationMode)
def test_generated_requests(description, hosted, mode):
    known, statuses = {"project": hosted.name, "env": "Production"}, set()
    for operation in (found.ok() for found in description.get_all_operations()):

        @given(operation.as_strategy(generation_mode=mode))
        @settings(max_examples=12, phases=[Phase.generate])
        def answers_as_described(case):
            case.path_parameters |= {name: value for name, value in known.items() if name in case.path_parameters}
            case.query.pop("wait", None)
            statuses.add(call(case, hosted).status_code)

        # This route takes no token and accepts any project, so no request to it is invalid.
        is_always_valid = operation.label == "GET /v1/projects/{project}/login"
        if "{project}" in operation.path and not (is_always_valid and mode is GenerationMode.NEGATIVE):
            answers_as_described()

    assert statuses >= {200, 400, 404}


@pytest.mark.parametrize(
    ("method", "path", "asked"),
    [
        ("GET", "/revisions", {}),
        ("GET", "/audit", {}),
        ("GET", "/diff", {"query": {"old": "@0"}}),
        ("GET", "/blame", {"query": {"environment": "Production", "group": "db"}}),
        ("POST", "/tags", {"body": {"name": "v1"}}),
        ("POST", "/tokens", {"body": {"name": "described", "roles": ["viewer"]}}),
        ("POST", "/webhooks", {"body": {"name": "described", "address": "env:UNSET_HOOK"}}),
        ("GET", "/webhooks", {}),
        ("POST", "/rollback", {"body": {"at": "1", "message": "Back"}}),
    ],
)
def test_a_full_answer_is_as_described(description, hosted, method, path, asked):
    case = description["/v1/projects/{project}" + path][method].Case(path_parameters={"project": hosted.name}, **asked)

    assert call(case, hosted).status_code < 300
