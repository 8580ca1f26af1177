"""`ctx check`, `sync table` and `import table` through a real PgBouncer in transaction mode."""

import psycopg
import pytest

from tests.connections.test_table_sync import FILES, Table
from tests.support.pgbouncer import pooled_session_state, running_pgbouncer


@pytest.fixture(scope="module")
def pooled(postgres):
    with running_pgbouncer(postgres) as through:
        yield through


@pytest.fixture
def table(postgres):
    return Table(postgres)


def test_syncs_leave_nothing_in_the_session(folder, table, pooled):
    for value in ("a", "b", "c"):
        variables = ", ".join(f"v{number}: {{default: {value}}}" for number in range(12))
        folder.write({"schemas/g.yaml": f"variables: {{{variables}}}", "environments/Test/g.yaml": ""})
        table.sync(folder, DB=pooled(table.url))

    assert set(table.of("").values()) == {"c"}
    with psycopg.connect(pooled(table.url)) as other:
        assert pooled_session_state(other) == []


@pytest.mark.parametrize("verb", ["sync", "import"])
def test_locked_table_and_full_pool_end_at_the_timeout(folder, table, pooled, verb):
    folder.write(FILES)
    for holder in (table.url, pooled(table.url)):
        with psycopg.connect(holder) as locker:
            locker.execute("LOCK TABLE talend_context")
            assert table.run(folder, verb, "--timeout=1", DB=pooled(table.url)).status == 3


@pytest.mark.parametrize("option", ["currentSchema=Etl", "options=-c%20search_path=etl"])
def test_schema_of_a_jdbc_url_is_used(folder, postgres, table, pooled, option):
    table.sql("CREATE SCHEMA etl; CREATE TABLE etl.talend_context (LIKE talend_context INCLUDING ALL)")
    place = pooled(table.url).partition("@")[2]
    url = f"jdbc:postgresql://{place}?user={postgres.user}&password={postgres.password}&{option}"
    schema = 'variables: {url: {secret: true, default: {env: DB}}}\nconnection: {url: "${url}"}'

    table.sync(folder.write(FILES), DB=url)

    assert (table.rows(), table.sql("SELECT count(*) FROM etl.talend_context")) == ([], [(4,)])
    folder.write({"schemas/db.yaml": schema}).ok("check", "--env=Test", "--group=db", env={"DB": url})
    with psycopg.connect(pooled(table.url)) as other:
        assert pooled_session_state(other) == []
