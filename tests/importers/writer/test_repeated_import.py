"""A second import adds what the source gained, and undoes nothing that a person did."""

import shutil

import pytest

from configsvc.importers.source_model import FoundJob
from configsvc.model.problems import Refusal
from tests.importers.writer.test_write import SECRET, bring, estate, given, group, variable


def source():
    shared = group(
        "g", variable("a", Dev="x", PRD="y"), variable("b", Dev="x", PRD=None), variable("c", Dev="", PRD="")
    )
    job = FoundJob("j", {"own": variable("own", Dev="1", PRD="1")}, {"g": ["a", "b"]}, "Loads")
    return estate(shared, job, FoundJob("k", uses={"g": ["a"]}))


def edit(folder, changes):
    for file, change in changes.items():
        if change is None:
            path = folder.root / file
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        else:
            assert change[0] in folder.text(file)
            folder.write({file: folder.text(file).replace(*change)})


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"environments/Dev/g.yaml": ("b: x\n", "")}, id="value-unset"),
        pytest.param(
            {
                "environments/Dev/g.yaml": ("a: x\n", ""),
                "schemas/g.yaml": ("a: {type: string, per_environment: true}", "a: {type: string, default: z}"),
            },
            id="moved-to-a-default",
        ),
        pytest.param({"schemas/jobs/j.yaml": ("uses:", "environments: [Dev]\nuses:")}, id="job-restricted"),
        pytest.param({"schemas/jobs/k.yaml": ("uses:", "environments: [Dev]\nuses:")}, id="bare-job-restricted"),
        pytest.param({"schemas/g.yaml": ("c: {", "c: {environments: [Dev], ")}, id="variable-restricted"),
        pytest.param({"schemas/jobs/j.yaml": ("[a, b]", "[a]")}, id="uses-narrowed"),
        pytest.param({"schemas/jobs/j.yaml": ("description: Loads\n", "")}, id="option-removed"),
        pytest.param({"schemas/jobs/k.yaml": None}, id="job-removed"),
        pytest.param({"environments/PRD": None}, id="environment-removed"),
        pytest.param({"schemas/g.yaml": ('  c: {type: string, default: ""}\n', "")}, id="variable-removed"),
    ],
)
def test_a_removal_is_kept_until_overwrite_lists_it(folder, changes):
    def everything(report):
        return [given(folder, report, environment, job=job) for environment in ("Dev", "PRD") for job in "jk"]

    imported = everything(bring(folder, source()))
    edit(folder, changes)
    edited = folder.tree()

    kept = bring(folder, source()).kept
    replaced = bring(folder, source(), overwrite=True, dry_run=True).replaced

    assert kept and folder.tree() == edited
    assert {(p.file, p.variable) for p in kept} <= {(p.file, p.variable) for p in replaced}
    assert everything(bring(folder, source(), overwrite=True)) == imported


@pytest.mark.parametrize(
    "uses",
    [
        pytest.param("uses:\n  # why\n  - group: g  # ours\n    variables:\n      - a  # one\n", id="block"),
        pytest.param("uses:\n# why\n- {group: g, variables: [a]}  # ours # one\n", id="unindented"),
        pytest.param("uses: [  # why\n  {group: g, variables: [a]},  # ours\n]  # one\n", id="brackets"),
    ],
)
def test_a_job_gains_variables_and_keeps_its_comments(folder, uses):
    bring(folder, found := source())
    folder.write({"schemas/jobs/k.yaml": uses})
    found.groups["h"] = group("h", variable("d", Dev="new", PRD="new"))
    found.jobs["k"].uses = {"g": ["b", "a"], "h": ["d"]}

    assert given(folder, bring(folder, found), "Dev", job="k") == {"a": "x", "b": "x", "d": "new"}
    assert all(comment in folder.text("schemas/jobs/k.yaml") for comment in ("# why", "# ours", "# one"))


def test_map_and_vault_prefix_are_remembered(folder):
    found = estate(group("g", variable("pwd", PROD=SECRET)))
    bring(folder, found, renames=[("PROD", "Production")], vault_prefix="secret/etl")
    imported = folder.tree()
    assert (bring(folder, found).kept, folder.tree()) == ([], imported)
    assert SECRET not in str(imported)


def test_a_map_that_matches_nothing_is_refused(folder):
    with pytest.raises(Refusal) as refusal:
        bring(folder, source(), renames=[("PRDD", "Production")])
    [problem] = refusal.value.problems
    assert ('"PRDD"' in problem.message, problem.hint, folder.tree()) == (True, 'Did you mean "PRD"?', {})


def test_a_record_with_a_merge_conflict_is_refused(folder):
    bring(folder, source())
    folder.write({"imported.json": "<<<<<<< HEAD\n{}"})
    with pytest.raises(Refusal, match="not the JSON"):
        bring(folder, source())


def test_jobs_of_two_products_stay_apart(folder):
    for engine in ("kettle", "hop", "hop", "kettle"):
        report = bring(folder, estate(FoundJob("j", {engine: variable(engine, Dev="x")})), engine=engine)
    assert [given(folder, report, "Dev", job=job) for job in ("j", "j_hop")] == [{"kettle": "x"}, {"hop": "x"}]
