"""A reference that changes in a rename is flagged as any other changed reference is."""

import pytest

from configsvc.review.diff.compare import compare
from configsvc.review.diff.outline import outline
from configsvc.review.diff.paging import Comparer
from tests.support.workspaces import snapshot

FILES = {
    "schemas/hr.yaml": "variables: {host: {default: h}, login: {secret: true}, pin: {secret: true}}\n",
    "schemas/jobs/load.yaml": "uses: [hr]\nvariables: {apikey: {secret: true, default: {env: LOAD_KEY}}}\n",
    "environments/Prod/hr.yaml": "login: {vault: kv/one#user}\npin: {vault: kv/one#pw}\n",
    "environments/Prod/jobs/load.yaml": "pin: {vault: kv/two#pw}\n",
    "environments/Prod/jobs/load/weekly.yaml": "pin: {vault: kv/six#pw}\n",
    "environments/Prod/customers/acme.yaml": "hr.login: {vault: kv/four#user}\n",
}
RENAMES = [
    pytest.param({"hr": "staff"}, "one#pw", "staff.pin", "hr.pin", id="group"),
    pytest.param({"pin": "word"}, "one#pw", "hr.word", "hr.pin", id="variable"),
    pytest.param({"hr": "staff", "pin": "word"}, "one#pw", "staff.word", "hr.pin", id="group-and-variable"),
    pytest.param({"login": "who", "pin": "word"}, "one#pw", "hr.word", "hr.pin", id="two-variables"),
    pytest.param({"hr": "staff"}, "four#user", "staff.login", "hr.login", id="group-in-an-override"),
    pytest.param({"load": "fill"}, "two#pw", "hr.pin", "hr.pin of job load", id="job"),
    pytest.param({"load": "fill"}, "LOAD_KEY", "job.apikey", "job.apikey of job load", id="job-s-own"),
    pytest.param({"weekly": "sunday"}, "six#pw", "hr.pin", "hr.pin of instance weekly", id="instance"),
    pytest.param({"acme": "globex"}, "four#user", "hr.login", "hr.login of customer acme", id="customer"),
    pytest.param({"Prod": "Live"}, "one#pw", "hr.pin", "hr.pin of environment Prod", id="environment"),
]


def replaced(files, names):
    for old, new in names.items():
        files = {path.replace(old, new): text.replace(old, new) for path, text in files.items()}
    return files


def flagged(diff):
    return [(change.variable, change.replaces) for change in diff.changes if change.reference]


@pytest.mark.parametrize(("names", "target", "variable", "was"), RENAMES)
def test_only_the_reference_that_changed_is_flagged_and_it_comes_first(names, target, variable, was):
    old, new = snapshot(FILES), snapshot(replaced(FILES, names | {target: f"{target}2"}))

    diff = compare(old, new)

    assert flagged(diff) == [(variable, was)]
    assert outline(diff, "old", "new").sections[0].rows[0].subject == variable
    assert flagged(compare(old, snapshot(replaced(FILES, names)))) == []
    comparer = Comparer(old, new, list(diff.environments))
    assert [row for subject in comparer.subjects for row in flagged(comparer.page([subject]))] == flagged(diff)


def test_two_references_that_change_places_in_a_renamed_group_are_flagged():
    new = replaced(FILES, {"hr": "staff", "one#pw": "?", "one#user": "one#pw", "?": "one#user"})

    assert [name for name, _ in flagged(compare(snapshot(FILES), snapshot(new)))] == ["staff.login", "staff.pin"]


def test_a_variable_that_moves_to_another_group_is_followed():
    def files(first, second):
        return {
            "schemas/a.yaml": f"variables: {{{first}}}",
            "schemas/b.yaml": f"variables: {{{second}}}",
            "environments/Prod.yaml": "",
        }

    old, new = files("pin: {default: {env: A}}", ""), files("", "pin: {default: {env: B}}")

    assert flagged(compare(snapshot(old), snapshot(new))) == [("b.pin", "a.pin")]


def test_a_new_customer_s_reference_is_not_flagged():
    new = FILES | {"environments/Prod/customers/globex.yaml": "hr.login: {vault: kv/five#user}\n"}

    assert flagged(compare(snapshot(FILES), snapshot(new))) == []


def test_an_approver_sees_it_first(server, folder):
    project = server.project().publish(FILES)
    project.direct.changes.protect("Prod", 1, "root")
    folder.ok("pull", env=project.environ)
    for path in ("schemas/hr.yaml", "environments/Prod/hr.yaml"):
        (folder.root / path).unlink()
    folder.write(replaced(FILES, {"hr": "staff", "one#pw": "on#pw"})).run("push", "-m", "Rename", env=project.environ)

    shown = folder.ok("change", "show", "1", env=project.environ).out

    first = next(line for line in shown.splitlines() if line.startswith(("  + ", "  - ", "  ~ ")))
    assert ("vault:kv/on#pw" in first, "reference changed" in first, "in place of hr.pin" in first) == (True,) * 3
