"""What a draft may not hold, but a stored revision may: it goes on giving the same values."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from configsvc.db.database import Database
from configsvc.model.revisions import Authorship
from tests.support.workspaces import encoded

SCHEMA, VALUES = "schemas/g.yaml", "environments/Prod/g.yaml"


@pytest.mark.parametrize(
    ("path", "text", "value", "code"),
    [
        pytest.param(VALUES, "x: “Q1”", "“Q1”", "pasted-yaml", id="curly-quotes"),
        pytest.param(VALUES, "x: db\u200b", "db\u200b", "pasted-yaml", id="invisible-end"),
        pytest.param(VALUES, "x: {template: “a”}", "“a”", "pasted-yaml", id="template"),
        pytest.param("schemas/g.yaml", "variables: {x: {default: “a”}}", "“a”", "pasted-yaml", id="default"),
        pytest.param(VALUES, "x: ftp://etl:s3cret@h", "ftp://etl:s3cret@h", "open-password", id="login-in-a-url"),
        pytest.param(VALUES, "x: a=b;Pwd=s3cret", "a=b;Pwd=s3cret", "open-password", id="connection-string"),
        pytest.param(VALUES, "<<: {x: first}\n<<: {x: second}", "first", "merged-twice", id="two-merges"),
    ],
)
def test_it_is_refused_in_a_draft_and_served_from_a_revision(folder, path, text, value, code):
    files = {"schemas/g.yaml": "variables: {x: {}}", VALUES: "", path: text}
    folder.write(files)
    url = f"sqlite:///{folder.root}/store.db"
    with closing(Database(url)) as database:
        database.history("default").commit(0, encoded(files), Authorship("etl", "Start"), [], datetime.now(UTC))

    served = folder.ok("export", "--env=Prod", "--format=json", env={"CTX_DATABASE_URL": url})

    assert served.json == {"x": value}
    assert "warning" in served.err
    for flags in (["--at=1"], ["--mask"]):
        assert "s3cret" not in folder.run("get", "x", "--env=Prod", *flags, env={"CTX_DATABASE_URL": url}).both
    assert folder.run("export", "--env=Prod").status == 1
    assert [problem["code"] for problem in folder.run("validate", "--format=json").json["problems"]] == [code]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        pytest.param(
            {VALUES: "x: 1\ndb_password: a", SCHEMA: "variables: {x: {}, db_password: {}}"}, "unmarked-secret"
        ),
        pytest.param({VALUES: "x: 1\ny: a/b@c:1521", SCHEMA: "variables: {x: {}, y: {}}"}, "open-password"),
        pytest.param({SCHEMA: 'variables: {x: {}}\nconnection: {url: "a/b@c:1521"}'}, "secret-literal"),
        pytest.param({f"environments/Prod/customers/{c}.yaml": "g.x: {vault: a/b#c}" for c in "ab"}, "shared-secret"),
        pytest.param({"environments/Prdo/g.yaml": "x: 1"}, "similar-name"),
    ],
)
def test_a_revision_that_a_push_would_refuse_can_be_rolled_back_to(folder, files, code):
    sound = {SCHEMA: "variables: {x: {}}", VALUES: "x: 1"}
    store = {"CTX_DATABASE_URL": f"sqlite:///{folder.root}/store.db"}
    with closing(Database(store["CTX_DATABASE_URL"])) as database:
        history, by = database.history("default"), Authorship("etl", "Start")
        history.commit(0, encoded(sound | files), by, [], datetime.now(UTC))
        history.commit(1, dict.fromkeys(files) | encoded(sound | {VALUES: "x: 2"}), by, [], datetime.now(UTC))

    folder.ok("rollback", "1", env=store)

    assert folder.ok("get", "x", "--env=Prod", env=store).out == "1\n"
    found = folder.write(sound | files).run("validate", "--format=json")
    assert (found.status, {problem["code"] for problem in found.json["problems"]}) == (1, {code})


@pytest.mark.parametrize("text", ["http://h:80/a@b", "jdbc:x://h?password=${PASS}", '{literal: "ftp://a:b@h"}'])
def test_what_only_looks_like_a_password_can_be_set(folder, text):
    folder.write({"schemas/g.yaml": "variables: {x: {}}", VALUES: "x: 1"})

    refused = folder.run("set", "x=jdbc:mysql://h/db?user=a&password=Hunter2", "--env=Prod")

    assert (refused.status, "Hunter2" in refused.both) == (1, False)
    assert folder.run("set", f"x={text}", "--env=Prod").status == 0
