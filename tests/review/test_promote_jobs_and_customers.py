"""A promotion for a job or customer changes what it gets and nothing else, and no promotion copies a rollout."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configsvc.commands.promote import copy
from configsvc.model.problems import errors
from configsvc.resolve.validate import validate
from configsvc.review.diff.sides import Who
from tests.review.test_promote import estate, layered_projects, promoted
from tests.support.contexts import OWNERS, every_value, is_owned
from tests.support.workspaces import snapshot

JOB, CUSTOMER = "--job=j", "--customer=c"
BOTH_HAVE_C = {"From/customers/c": "", "To/customers/c": ""}
ROLLOUT = "set: {g.x: 9}\nstages: [{from: 2020-01-01T00:00Z}]\n"


@pytest.mark.parametrize(
    ("files", "arguments", "edits", "reasons"),
    [
        pytest.param({"From/g": "x: 2"}, [JOB], {"jobs/j": "g.x: 2\n"}, [], id="a shared value becomes an override"),
        pytest.param({"To/jobs/j": "x: 3\n"}, [JOB], {"jobs/j": ""}, [], id="an override that only the target has"),
        pytest.param({"From/jobs/j": "x: 2\nown: 3"}, [JOB, "job"], {"jobs/j": "own: 3\n"}, [], id="named variables"),
        pytest.param(
            {"From/g": "x: 2", "To/customers/c": "g.x: 3"},
            [JOB],
            {"jobs/j": "g.x: 2\n", "customers/c/j": "g.x: 3\n"},
            ["not-in-source"],
            id="a customer of only the target keeps its value",
        ),
        pytest.param(
            BOTH_HAVE_C | {"From/jobs/j": "own: 2", "From/g": "x: 2"},
            [CUSTOMER],
            {"customers/c": "g.x: 2\n", "customers/c/j": "own: 2\n"},
            [],
            id="a customer in every job",
        ),
        pytest.param(BOTH_HAVE_C | {"From/g": "x: 2"}, [JOB, CUSTOMER], {"customers/c/j": "g.x: 2\n"}, [], id="both"),
        pytest.param({"From/g": "y: {vault: s/a#k}"}, [JOB], {}, ["secret"], id="a secret of the source"),
        pytest.param(
            BOTH_HAVE_C | {"From/g": "y: a", "To/customers/c": "g.y: {vault: s/a#k}"},
            [JOB],
            {},
            ["secret", "shared-override"],
            id="a secret of the target is neither hidden nor repeated",
        ),
        pytest.param(
            BOTH_HAVE_C | {"From/jobs/j/i": "x: 2", "To/jobs/j/i": "x: 3"},
            [CUSTOMER],
            {},
            ["shared-override"],
            id="an instance that all customers share",
        ),
    ],
)
def test_only_the_owners_files_are_edited(folder, files, arguments, edits, reasons):
    assert promoted(estate(folder, files), *arguments) == (edits, reasons)


def test_a_job_gets_the_inputs_of_its_values_and_nothing_that_it_does_not_use(folder):
    variables = "{x: {}, y: {default: {template: '${x}'}}, z: {}, host: {per_environment: true}}"
    estate(folder, {"From/g": "x: a\nz: a\nhost: a", "To/g": "x: b\nz: b\nhost: b"}, variables)
    folder.write({"schemas/jobs/j.yaml": "uses: [g.y, g.host]"})

    assert "does not use g.z" in folder.run("promote", "From", "To", "g.z", JOB).err
    assert promoted(folder, "g.y", JOB) == ({}, ["other-inputs"])
    assert promoted(folder, JOB) == ({"jobs/j": "g.x: a\n"}, ["per-environment"])
    assert promoted(folder, "g.y", JOB) == ({}, [])


@pytest.mark.parametrize("option", ["--job=jj", "--customer=c"], ids=["job", "customer"])
def test_an_owner_that_the_target_lacks_is_refused(folder, option):
    before = estate(folder, {"From/customers/c": "g.x: 2"}).tree()

    assert (folder.run("promote", "From", "To", option).status, folder.tree()) == (1, before)


def test_a_rollout_of_the_source_is_named_and_not_promoted(folder):
    estate(folder, {"From/g": "x: 2", "From/rollouts/nine": ROLLOUT})

    assert "rollout nine of From sets g.x" in folder.ok("promote", "From", "To", "g", "--dry-run").err
    assert promoted(folder) == ({"g": "x: 2\n"}, [])


def test_a_rollout_of_the_target_stays_and_is_said_to_hide_the_value(folder):
    estate(folder, {"From/g": "x: 2", "To/rollouts/nine": ROLLOUT})

    assert "rollout nine get its value instead" in folder.ok("promote", "From", "To", "g", "--dry-run").err
    assert promoted(folder) == ({"g": "x: 2\n"}, [])


@settings(max_examples=120)
@given(layered_projects(), st.sampled_from(OWNERS))
def test_the_owner_gets_the_sources_values_and_everyone_else_keeps_theirs(files, owner):
    before, who = snapshot(files | {"schemas/jobs/k.yaml": "uses: [g]"}), Who(owner[0], None, owner[1])

    done = copy(before, "From", before, "To", None, owner=who)

    after, stuck = before.edited(done.documents), {left.variable for left in done.skipped}
    offered, had = every_value(before, "From"), every_value(before, "To")
    assert {left.reason for left in done.skipped} <= {"shared-override"}
    assert every_value(after, "To") == {
        (context, key): (offered if is_owned(context, *owner) and key not in stuck else had)[context, key]
        for context, key in had
    }
    assert errors(validate(after, ["To"])) == []
    assert all(path.startswith("environments/To/") for path in done.documents)
    if "extends" not in files["environments/From.yaml"]:
        assert copy(after, "From", after, "To", None, owner=who).documents == {}
