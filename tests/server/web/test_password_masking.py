"""No page shows a password that a published value once held."""

import pytest

from configsvc.model.revisions import Authorship
from tests.server.web.test_groups_jobs_and_values import User

SCHEMA, VALUES = "schemas/db.yaml", "environments/Prod/db.yaml"
OPEN = {
    SCHEMA: 'variables: {url: {default: {literal: "ftp://u:leak-default@h"}}}',
    VALUES: 'url: {literal: "ftp://u:leak-prod@h"}',
    "schemas/jobs/load.yaml": "uses: [db]",
}
MENDED = {
    SCHEMA: "variables: {url: {}, pw: {secret: true, default: {env: PW}}}",
    VALUES: 'url: {template: "ftp://u:${pw}@h"}',
}
HISTORY = ["history/1", "history/2", "rollback?to=1", "compare?old=Prod&old_at=1&new=Prod"]
CURRENT = ["groups/db", "jobs/load?env=Prod", "search?q=url", "search?q=leak-", "blame/db?env=Prod"]
FORMS = ["values/db.url?env=Prod", "values/db.url?env=Prod&job=load"]


def test_no_page_shows_a_password_inside_a_value(server):
    project = server.project().publish(OPEN).publish(MENDED)
    user = User(project)
    texts = {page: str(user.open(page)) for page in HISTORY}
    project.direct.rollback("1", Authorship("ann", "Back"), None, None)
    texts |= {page: str(user.open(page)) for page in CURRENT + FORMS}

    assert [page for page, text in texts.items() if "leak-prod" in text or "leak-default" in text] == []
    assert "ftp://u:********@h" in texts["groups/db"]


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        pytest.param("{type: json}", "{literal: {user: etl, password: leak-prod}}", id="json"),
        pytest.param("{}", '{env: URL, default: {literal: "ftp://u:leak-prod@h"}}', id="default-of-an-os-variable"),
    ],
)
def test_the_form_does_not_hold_a_password(server, declaration, value):
    project = server.project().publish({SCHEMA: f"variables: {{url: {declaration}}}", VALUES: f"url: {value}"})

    text = str(User(project).open(FORMS[0]))

    assert "<form" in text
    assert "leak-prod" not in text
