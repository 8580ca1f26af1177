"""Inferring what a change renames, moves or merges."""

import pytest

from configsvc.model.renames import Declared, Renames
from configsvc.review.equivalence import differences
from configsvc.review.renames import find_renames
from tests.support.renamed_estates import Estate
from tests.support.workspaces import snapshot

DB = "variables: {host: {default: db1}, port: {default: 5432}}"
HOST = Declared("db", "host")


def found(before, after):
    shared = {"environments/Dev.yaml": ""}
    return find_renames(snapshot(shared | before), snapshot(shared | after))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param({"db": DB}, {"sql": DB}, Renames(groups={"db": "sql"}), id="unused-group"),
        pytest.param({"db": DB, "sql": DB}, {"sql": DB}, Renames(groups={"db": "sql"}), id="unused-twin"),
        pytest.param({"db": DB}, {"sql": DB.replace("db1", "db2")}, Renames(groups={"db": "sql"}), id="with-an-edit"),
        pytest.param({"db": DB}, {"mail": "variables: {to: {}}"}, Renames(), id="unrelated-groups"),
        pytest.param({"db": DB, "b": DB.replace("1", "2")}, {"db": DB}, Renames(), id="removed-group"),
        pytest.param(
            {"db": DB, "jobs/j": "uses: [db]"},
            {"sql": "variables: {host: {}, port: {}}", "jobs/j": "uses: [sql]"},
            Renames(groups={"db": "sql"}),
            id="group-that-a-job-follows",
        ),
        pytest.param(
            {"db": DB},
            {"db": DB.replace("host: {", "server: {export_as: host, ")},
            Renames(variables={HOST: Declared("db", "server")}),
            id="variable",
        ),
        pytest.param(
            {"db": DB},
            {"db": DB.replace("host", "server")},
            Renames(variables={HOST: Declared("db", "server")}, exports=frozenset([HOST])),
            id="variable-and-its-export",
        ),
        pytest.param({"db": DB}, {"db": DB.replace("host: {default: db1}", "user: {}")}, Renames(), id="replaced"),
        pytest.param(
            {"jobs/j": "variables: {x: {}}", "jobs/k": "variables: {x: {}}"},
            {"g": "variables: {x: {}}", "jobs/j": "uses: [g]", "jobs/k": "uses: [g]"},
            Renames(variables={Declared(f"jobs/{job}", "x"): Declared("g", "x") for job in "jk"}),
            id="moved-from-jobs",
        ),
        pytest.param({"jobs/j": DB}, {"jobs/k": DB}, Renames(jobs={"j": "k"}), id="job"),
        pytest.param({"jobs/j": DB}, {"jobs/k": "variables: {x: {}}"}, Renames(), id="unrelated-jobs"),
    ],
)
def test_renames_in_schemas(before, after, expected):
    assert found(*({f"schemas/{name}.yaml": text for name, text in s.items()} for s in (before, after))) == expected


@pytest.mark.parametrize(("host", "expected"), [("acme-db", {"acme": "zeta"}), ("zeta-db", {})])
def test_a_customer_is_recognized_by_its_values(host, expected):
    before = {"schemas/db.yaml": DB, "environments/Dev/customers/acme.yaml": "db.host: acme-db"}
    after = {"schemas/db.yaml": DB, "environments/Dev/customers/zeta.yaml": f"db.host: {host}"}

    assert found(before, after).customers == expected


def test_only_the_changed_schemas_are_parsed_if_nothing_is_removed():
    files = {"schemas/db.yaml": DB, "schemas/other.yaml": DB, "schemas/jobs/j.yaml": "uses: [db]"}
    old, new = snapshot(files), snapshot(files | {"schemas/db.yaml": DB.replace("db1", "db2")})

    assert find_renames(old, new) == Renames()
    assert [[*side._groups, *side._jobs] for side in (old, new)] == [["db"], ["db"]]


def test_the_renames_that_are_found_prove_a_plain_rename():
    for seed in range(150):
        estate = Estate(seed, reads_names=False)
        estate.rules = []
        old, new = snapshot(estate.files()), snapshot(estate.files(estate.renames(merges=False)))
        assert differences(old, new, find_renames(old, new)) == [], seed
