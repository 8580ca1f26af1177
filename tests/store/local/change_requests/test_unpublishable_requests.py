"""A request or an edit that cannot be published says what to do instead."""

from datetime import UTC, datetime

from configsvc.model.revisions import Authorship
from tests.server.web.test_groups_jobs_and_values import User, words
from tests.store.local.change_requests.estate import PROD
from tests.support.workspaces import encoded


def test_show_says_that_a_request_in_conflict_cannot_be_approved(served):
    served.push("ann", {PROD: "pool: 11\n"})
    assert "cannot be approved" not in served.desk("bob").ok("change", "show", "1").err

    served.publish({PROD: "pool: 12\n"})

    assert "It cannot be approved. Its author can" in served.desk("bob").ok("change", "show", "1").err


def test_a_page_sends_the_editor_to_the_files_for_a_published_schema_that_lacks_secret(served, server):
    files = {"schemas/ftp.yaml": "variables: {port: {default: a}, ftp_password: {default: {env: PW}}}"}
    history = server.database.history(served.hosted.name)
    history.commit(1, encoded(files), Authorship("etl", "Old"), [], datetime.now(UTC))
    user = User(served.hosted, served.login("ann")["CTX_TOKEN"])

    page = user.save("ftp.port?env=Development", 422, base=2, text="b")

    assert "A schema cannot be changed here. In the files, add" in words(page)
