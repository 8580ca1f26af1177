"""After a promotion, the target's runners get the source's values, except those that must not be promoted."""

import tempfile
from itertools import product
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.estate import documents
from configsvc.commands.promote import copy, promote
from configsvc.commands.shared.stores import Stores
from configsvc.documents.snapshot import Snapshot
from configsvc.documents.yaml.writer import quoted
from configsvc.model.problems import Refusal, errors
from configsvc.resolve.plan import Selection
from configsvc.resolve.select import select
from configsvc.review.diff.sides import Who
from configsvc.workspace.folder import require
from tests.support.awkward import AWKWARD
from tests.support.estates import KEYS, estates
from tests.support.workspaces import Folder, problems, snapshot

ESTATE = {
    "schemas/g.yaml": "variables:\n  x: {type: int, default: 1}\n  y: {required: false}\n",
    "schemas/jobs/j.yaml": "uses: [g]\nvariables: {own: {type: int, default: 1}}",
    "environments/Base.yaml": "",
    "environments/From.yaml": "",
    "environments/To.yaml": "",
}
EXTENDS = {"To": "extends: Base"}


def estate(folder, files, variables=None):
    schema = {"schemas/g.yaml": f"variables: {variables}"} if variables else {}
    return folder.write(ESTATE | schema | {f"environments/{stem}.yaml": text for stem, text in files.items()})


def promoted(folder, *names):
    """Promote, and return the changed files and the reasons why variables were skipped."""
    before = folder.tree()
    found = folder.ok("promote", "From", "To", *(names or ["--all"]), "--format", "json").json
    changed = {path: content.decode() for path, content in folder.tree().items() if content != before.get(path)}
    assert sorted(changed) == found["files"]
    edits = {path.removeprefix("environments/To/").removesuffix(".yaml"): text for path, text in changed.items()}
    return edits, [left["reason"] for left in found["left"]]


@pytest.mark.parametrize(
    ("files", "edits"),
    [
        pytest.param({"From/g": "x: 2"}, {"g": "x: 2\n"}, id="a value"),
        pytest.param({"From": "extends: Base", "Base/g": "x: 2"}, {"g": "x: 2\n"}, id="the source inherits it"),
        pytest.param({"To/g": "x: 2\n"}, {"g": ""}, id="the source takes the default"),
        pytest.param({**EXTENDS, "Base/g": "x: 2"}, {"g": "x: 1\n"}, id="the default, over an inherited value"),
        pytest.param({**EXTENDS, "Base/g": "y: a"}, {"g": "y: null\n"}, id="no value, over an inherited one"),
        pytest.param({**EXTENDS, "Base/g": "x: 2", "From/g": "x: 2"}, {}, id="the target inherits the same"),
        pytest.param({"From/g": "x: 1000", "To/g": "x: 1 000"}, {}, id="another spelling of the same"),
        pytest.param({"From/g": "y: {template: 'n${x}'}"}, {"g": "y: {template: 'n${x}'}\n"}, id="a template"),
        pytest.param({"From/g": "y: {env: Y}"}, {"g": "y: {env: Y}\n"}, id="a reference to no secret"),
        pytest.param({"From/jobs/j": "x: 2\nown: 3"}, {"jobs/j": "g.x: 2\nown: 3\n"}, id="a job's overrides"),
        pytest.param({"From/jobs/j": "g.x: 2", "To/jobs/j": "x: 3\n"}, {"jobs/j": "x: 2\n"}, id="under another name"),
        pytest.param({"To/jobs/j": "x: 3\n"}, {"jobs/j": ""}, id="an override that only the target has"),
        pytest.param({**EXTENDS, "Base/jobs/j": "x: 3"}, {"jobs/j": "g.x: 1\n"}, id="one that it inherits"),
        pytest.param({"From/jobs/j/i": "x: 1"}, {"jobs/j/i": "g.x: 1\n"}, id="a new instance"),
        pytest.param(
            {"From/customers/c": "g.x: 2", "To/customers/c": "", "To/customers/d": ""},
            {"customers/c": "g.x: 2\n"},
            id="a customer of both",
        ),
    ],
)
def test_only_what_is_needed_is_edited(folder, files, edits):
    assert promoted(estate(folder, files)) == (edits, [])


@pytest.mark.parametrize(
    ("declaration", "offered", "had", "reason"),
    [
        pytest.param("{per_environment: true}", "a", "b", "per-environment", id="per environment"),
        pytest.param("{distinct: true}", "a", "b", "distinct", id="distinct"),
        pytest.param("{secret: true, per_environment: false}", "{env: A}", "{env: B}", "secret", id="a shared secret"),
        pytest.param("{per_environment: false}", "{vault: s/a#k}", "b", "secret", id="Vault in the source"),
        pytest.param("{}", "a", "{vault: s/b#k}", "secret", id="Vault in the target"),
    ],
)
def test_what_belongs_to_an_environment_stays_even_when_named(folder, declaration, offered, had, reason):
    estate(folder, {"From/g": f"y: {offered}", "To/g": f"y: {had}"}, f"{{y: {declaration}}}")

    assert promoted(folder, "g.y") == ({}, [reason])


@pytest.mark.parametrize(
    ("files", "edits", "reason"),
    [
        pytest.param({"From/customers/c": "g.x: 2"}, {}, "new-customer", id="the target lacks the customer"),
        pytest.param({"To/customers/c": "g.x: 2"}, {}, "not-in-source", id="the source lacks the customer"),
        pytest.param({"To/jobs/j/i": "x: 2"}, {}, "not-in-source", id="the source lacks the instance"),
        pytest.param(
            {**EXTENDS, "Base/customers/c/j": "own: 3", "From/customers/c": "", "From/jobs/j/i": "own: 2"},
            {},
            "inherited-override",
            id="no file speaks for one customer's instance",
        ),
        pytest.param({"From/jobs/j": "y: {vault: s/a#k}"}, {}, "secret", id="an override from Vault"),
        pytest.param(
            {**EXTENDS, "Base/customers/c": "g.x: 2", "From/g": "x: 3"},
            {"g": "x: 3\n", "customers/c": "g.x: 2\n"},
            "not-in-source",
            id="a new value would hide the customer's inherited one",
        ),
    ],
)
def test_overrides_stay_with_their_owners(folder, files, edits, reason):
    assert promoted(estate(folder, files)) == (edits, [reason])


def test_each_customer_gets_only_its_own_value(folder):
    files = {f"{e}/customers/{c}": f"g.y: {e}-{c}\n" for e, names in (("From", "ab"), ("To", "bc")) for c in names}
    estate(folder, files, "{y: {per_customer: true}}")

    assert promoted(folder) == ({"customers/b": "g.y: From-b\n"}, ["new-customer", "not-in-source"])


def test_a_variable_that_one_side_lacks_is_listed(folder):
    estate(folder, {"From/g": "x: a", "To/g": "y: b"}, "{x: {environments: [From]}, y: {environments: [To]}}")

    assert promoted(folder) == ({}, ["not-in-target", "not-in-source"])


def test_a_computed_value_is_listed_while_its_inputs_differ(folder):
    estate(folder, {"From/g": "x: a", "To/g": "x: b"}, "{x: {}, y: {default: {template: '${x}'}}}")

    assert promoted(folder, "g.y") == ({}, ["other-inputs"])
    assert promoted(folder, "g") == ({"g": "x: a"}, [])


def test_comments_order_and_line_ends_survive(folder):
    estate(folder, {"From/g": "x: 2\ny: b\n", "To/g": b"# Top\r\ny:   a  # why\r\n\r\nx:   7\r\n"})

    assert promoted(folder, "y") == ({"g": "# Top\r\ny:   b  # why\r\n\r\nx:   7\r\n"}, [])


def test_awkward_values_arrive_whole(folder):
    lines = "".join(f"{name}: {{literal: {quoted(text)}}}\n" for name, text in AWKWARD.items())
    variables = ", ".join(f"{name}: {{required: false}}" for name in [*AWKWARD, "block"])
    estate(folder, {"From/g": f"{lines}block: |\n  a\n  b\n"}, f"{{{variables}}}").ok("promote", "From", "To", "g")

    assert folder.ok("export", "--env=To", "--format=json").json == AWKWARD | {"block": "a\nb\n"}


@pytest.mark.parametrize(
    ("files", "arguments", "status", "message"),
    [
        pytest.param({}, "From To", 2, "--all", id="nothing named"),
        pytest.param({}, "From To g --all", 2, "--all", id="named and all"),
        pytest.param({}, "To to g", 2, "itself", id="to itself"),
        pytest.param({}, "From To@1 g", 2, "files", id="into a revision"),
        pytest.param({}, "From To g.xx", 1, 'Did you mean "g.x"', id="misspelt variable"),
        pytest.param({}, "Form To g", 1, 'Did you mean "From"', id="misspelt environment"),
        pytest.param({"From/g": "x: two"}, "From To g", 1, "From/g.yaml:1", id="bad value"),
        pytest.param({"From/g": "xx: 2", "To/g": "x: 2"}, "From To g", 1, "From/g.yaml:1", id="misspelt in the source"),
        pytest.param({"From/g": "x: 2", "To/g": "x: ["}, "From To g", 1, "To/g.yaml", id="unreadable target"),
        pytest.param(
            {"From/jobs/j": "x: 2", "To/customers/c": "g.x: 3"},
            "From To g",
            1,
            "To/customers/c/j.yaml",
            id="a job's override meets that of a customer who stays",
        ),
    ],
)
def test_a_refusal_changes_and_prints_nothing(folder, files, arguments, status, message):
    before = estate(folder, files).tree()

    result = folder.run("promote", *arguments.split())

    assert (result.status, result.out, folder.tree()) == (status, "", before)
    assert message in result.err


def test_a_misspelt_option_does_not_let_a_value_out(folder):
    estate(folder, {"From/g": "y: a", "To/g": "y: b"}, "{y: {per_enviroment: true}}")

    assert (folder.run("promote", "From", "To", "g").status, folder.text("environments/To/g.yaml")) == (1, "y: b")


def test_the_targets_rules_hold(example):
    result = example.run("promote", "Development", "Production", "hr_db")

    assert (result.status, "No debug logging here" in result.err) == (1, True)


def test_a_dry_run_prints_the_same_and_writes_nothing(example):
    before = example.tree()
    dry = example.ok("promote", "Test", "Production", "hr_db", "--dry-run")
    assert example.tree() == before

    assert example.ok("promote", "Test", "Production", "hr_db").out == dry.out
    assert "Staging (2)" in dry.out
    assert "(per_environment):\n    hr_db.host, hr_db.user\n" in dry.out


def test_a_tag_gives_its_own_values_and_defaults(folder):
    estate(folder, {"From/g": "y: tested"}).ok("push", "-m", "First")
    folder.ok("tag", "good")
    estate(folder, {"From/g": "y: untested"}, "{x: {type: int, default: 5}, y: {required: false}}")

    folder.ok("promote", "From@good", "To", "g")

    assert folder.ok("export", "--env=To", "--format=json").json == {"x": 1, "y": "tested"}


@st.composite
def layered_projects(draw):
    """Generate two variables that any layer or fallback of three environments may set, with every conflict resolved."""
    parents = draw(
        st.sampled_from([{}, {"To": "Base"}, {"To": "From"}, {"From": "To"}, {"To": "Base", "From": "Base"}])
    )
    files = ESTATE | {f"environments/{name}.yaml": f"extends: {parent}" for name, parent in parents.items()}
    stems = ["g", "jobs/j", "jobs/j/i", "customers/c", "customers/c/j", "customers/d"]
    for environment in ("Base", "From", "To"):
        for stem in stems:
            names = ["x"] if stem == "g" else ["g.x", "own"] if "/j" in stem else ["g.x"]
            lines = [f"{name}: {value}\n" for name in names if (value := draw(st.sampled_from([0, 0, 0, 1, 2, 3])))]
            files[f"environments/{environment}/{stem}.yaml"] = "".join(lines)
        files[f"environments/{environment}.yaml"] += draw(st.sampled_from(["", "\nfallbacks: true"]))
    files["schemas/g.yaml"] += draw(st.sampled_from(["", "fallback: {values: {x: 2}}"]))
    files["schemas/jobs/j.yaml"] += draw(st.sampled_from(["", "\nfallback: {values: {x: 3, own: 2}}"]))
    while conflicts := [problem for problem in problems(files) if problem.code == "override-conflict"]:
        path = conflicts[0].hint.split()[-1].removesuffix(".")
        name = conflicts[0].variable.removeprefix("job.")
        files[path] = files.get(path, "") + f"{name}: {draw(st.integers(1, 3))}\n"
    return files


def winners(root, environment):
    snapshot = Snapshot(require(root))
    runners = product([(None, None), ("j", None), ("j", "i")], [None, "c", "d"])
    plans = [select(snapshot, Selection(environment, *job, customer)) for job, customer in runners]
    return {(p.selection[1:], key): e.winner.source for p in plans for key, e in p.entries.items() if e.winner}


@settings(max_examples=150)
@given(layered_projects())
def test_every_runner_gets_what_the_sources_got(files):
    assert errors(problems(files)) == []
    with tempfile.TemporaryDirectory() as name:
        root = Folder(Path(name)).write(files).root
        stores, offered, had = Stores({}, require(root)), winners(root, "From"), winners(root, "To")

        done = promote(stores, "From", "To", None)

        stuck = {left.variable for left in done.skipped}
        assert {left.reason for left in done.skipped} <= (
            {"inherited-override"} if "extends" in files["environments/To.yaml"] else set()
        )
        assert winners(root, "To") == {at: (had if at[1] in stuck else offered)[at] for at in offered}
        assert winners(root, "From") == offered
        assert all(path.startswith("environments/To/") for path in done.saved.files)
        assert promote(stores, "From", "To", None).saved.files == []


def copied(old, new, names, published):
    offered = snapshot(old)
    return copy(offered, "Dev", offered if old is new else snapshot(new), "Prod", names, published)


@st.composite
def sparse_estates(draw):
    """Generate a valid project so sparse that some groups, jobs and customers do not affect a variable."""
    files = {
        path: text.replace("max: 6", "max: 999").replace("< 8", "< 999")
        for path, text in draw(estates()).items()
        if path.count("/") < 3 or draw(st.booleans())
    }
    assume(not errors(problems(files)))
    return files


@settings(max_examples=30)
@given(sparse_estates(), st.none() | sparse_estates())
def test_reading_only_the_dependencies_of_the_names_gives_the_same(old, new):
    for names in [*([key] for key in KEYS), ["job.own"], ["a"], ["a.y", "b.v"]]:
        assert copied(old, new or old, names, True) == copied(old, new or old, names, False)


@pytest.mark.parametrize("name", ["g.xx", "gg", "job.onw"])
def test_an_unknown_name_is_refused_alike_for_what_is_published(name):
    found = []
    for published in (True, False):
        with pytest.raises(Refusal) as caught:
            copy(whole := snapshot(ESTATE), "From", whole, "To", [name], published)
        found.append(caught.value.problems)

    assert found[0] == found[1]


def test_a_few_published_variables_are_promoted_without_parsing_the_rest():
    whole, read = snapshot(documents()), set()
    whole.documents.read = lambda path: read.add(path) or whole.contents[path]

    done = copy(whole, "Staging", whole, "Production", ["g7.g7_setting1", "g7.g7_url"], published=True)

    assert list(done.documents) == ["environments/Production/g7.yaml"]
    assert {path.rpartition("/")[2] for path in read} == {"g7.yaml"}


@pytest.mark.parametrize(
    ("formula", "override", "who"),
    [
        pytest.param("h.x", {"jobs/j": "h.x: 5"}, Who("j"), id="a job overrides an input"),
        pytest.param("h.x", {"customers/c": "h.x: 5"}, Who(customer="c"), id="a customer does"),
        pytest.param("h.x + (run.job == 'j' ? 5 : 0)", {}, Who("j"), id="it reads the job's name"),
        pytest.param("h.x + (run.customer == 'c' ? 5 : 0)", {}, Who(customer="c"), id="or the customer's"),
    ],
)
def test_each_context_with_other_inputs_is_listed_for_what_is_published(formula, override, who):
    values = {"From/h": "x: 2", "From/customers/c": "", "To/customers/c": ""}
    values |= {f"To/{stem}": text for stem, text in override.items()}
    schemas = {
        "schemas/g.yaml": f'variables: {{y: {{type: int, default: {{expr: "{formula}"}}}}}}',
        "schemas/h.yaml": "variables: {x: {type: int, default: 1}}",
    }
    whole = snapshot(ESTATE | schemas | {f"environments/{stem}.yaml": text for stem, text in values.items()})

    left = copy(whole, "From", whole, "To", ["g.y"], published=True).skipped

    assert left == [("g.y", Who(), "other-inputs"), ("g.y", who, "other-inputs")]
