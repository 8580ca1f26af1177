from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configsvc.model.problems import Refusal
from configsvc.resolve.select import select
from configsvc.review.diff.compare import compare
from configsvc.review.diff.previews import previews
from tests.support.estates import CUSTOMERS, MANY_CUSTOMERS, estates, every_selection, paired_estates
from tests.support.workspaces import snapshot

row = pytest.param
FILES = {
    "schemas/db.yaml": """
        variables:
          host: {per_environment: true}
          port: {type: int, default: 1}
          password: {secret: true}
          root: {export: false, default: /a}
          url: {default: {template: "${host}:${port}"}}
          dsn: {default: {template: "${password}@${url}"}}
          inbox: {default: {template: "${root}/in"}}
        rules: [{check: port > 0}]
    """,
    "schemas/jobs/all.yaml": "uses: [db]",
    "schemas/jobs/pinned.yaml": "uses: [db.port]",
    "schemas/jobs/url.yaml": "uses: [db.url]",
    "schemas/jobs/idle.yaml": "variables: {n: {default: 1}}",
    "environments/Prod/db.yaml": "host: p\npassword: {vault: secret/p#k}",
    "environments/Prod/jobs/pinned.yaml": "port: 9",
    "environments/Prod/customers/acme.yaml": "",
    "environments/Test.yaml": "extends: Prod",
    "environments/Test/db.yaml": "host: t\npassword: {vault: secret/t#k}",
}
PROD = [("Prod", "Prod")]


def edited(path, old, new, files=FILES):
    assert old in files.get(path, "")
    return files | {path: files.get(path, "").replace(old, new, 1)}


def diff(new, pairs=None, old=FILES, **options):
    return compare(snapshot(old), snapshot(new), pairs, **options)


def brief(found):
    return [(c.job or c.customer, c.variable.partition(".")[2], c.old, c.new) for c in found.changes]


def test_comments_spelling_and_line_ends_are_no_change():
    assert diff(edited("environments/Prod/jobs/pinned.yaml", "port: 9", "# why\r\ndb.port: '09'\r\n")).is_empty


def test_inherited_and_computed_changes_show_and_a_job_that_overrides_is_unaffected():
    found = diff(edited("environments/Prod/db.yaml", "host: p", "host: p\nport: 2"))

    assert [(c.environment, c.variable, c.via) for c in found.changes if c.environment == "Test"] == [
        ("Test", "db.dsn", ("db.url",)),
        ("Test", "db.port", ()),
        ("Test", "db.url", ("db.port",)),
    ]
    assert found.changes[-2].origin.environment == "Prod"
    assert (found.changes[-2].old, found.changes[-2].new, found.jobs) == (1, 2, ("all", "url"))


def test_an_override_is_listed_with_its_owner():
    found = diff(edited("environments/Prod/customers/acme.yaml", "", "db.root: /b"), PROD)

    assert (brief(found), found.jobs) == ([("acme", "inbox", "/a/in", "/b/in")], ("all",))


@pytest.mark.parametrize("is_removed", [True, False], ids=["removed", "added"])
def test_an_override_that_equals_the_wider_value_is_listed_though_no_job_is_affected(is_removed):
    sides = [snapshot(edited("environments/Prod/jobs/pinned.yaml", "port: 9", text)) for text in ("port: 1", "")]

    diff = compare(*(sides if is_removed else reversed(sides)), PROD)

    (change,) = diff.changes
    assert (change.job, change.variable, change.old, change.new) == ("pinned", "db.port", 1, 1)
    assert (change.same_value, change.override_removed, diff.jobs) == (True, is_removed, ())


def test_a_changed_reference_is_flagged_and_shown_as_a_reference():
    found = diff(edited("environments/Prod/db.yaml", "secret/p#k", "secret/q#k, version: 2"))

    assert brief(found) == [
        (None, "dsn", "${vault:secret/p#k}@p:1", "${vault:secret/q#k (version 2)}@p:1"),
        (None, "password", "vault:secret/p#k", "vault:secret/q#k (version 2)"),
    ]
    assert [change.reference for change in found.changes] == [True, True]


@pytest.mark.parametrize("backwards", [False, True])
def test_a_literal_that_became_a_secret_is_not_shown(backwards):
    old = edited("schemas/db.yaml", "password: {secret: true}", "password: {default: canary4711}")
    old |= {"environments/Prod/db.yaml": "host: p", "environments/Test/db.yaml": "host: t"}

    found = diff(old, old=FILES) if backwards else diff(FILES, old=old)

    assert found.changes
    assert "canary4711" not in repr(found)


def test_a_literal_secret_in_an_invalid_draft_is_not_shown():
    found = diff(edited("environments/Prod/db.yaml", "{vault: secret/p#k}", "canary4711"))

    assert "(invalid)" in [change.new for change in found.changes]
    assert "canary4711" not in repr(found)
    with pytest.raises(Refusal, match="literal"):
        diff(edited("environments/Prod/db.yaml", "{vault: secret/p#k}", "canary4711"), strict=True)


def test_between_environments_the_missing_and_unexpected_come_first():
    files = edited("environments/Test/db.yaml", "host: t", "host: t\nroot: /t")
    files = edited("schemas/db.yaml", "  port:", "  trace: {default: on, environments: [Test]}\n          port:", files)

    found = diff(files, [("Test", "Prod")], old=files)

    assert [(c.variable, c.kind, c.expected) for c in found.changes] == [
        ("db.trace", "removed", False),
        ("db.inbox", "changed", False),
        ("db.dsn", "changed", True),
        ("db.host", "changed", True),
        ("db.password", "changed", True),
        ("db.url", "changed", True),
    ]


def test_a_value_computed_from_an_unexpected_difference_too_is_unexpected():
    files = edited("environments/Test/db.yaml", "host: t", "host: t\nport: 5")

    assert {c.variable for c in diff(files, [("Test", "Prod")], old=files).changes if c.expected} == {
        "db.host",
        "db.password",
    }


@pytest.mark.parametrize(
    ("path", "old", "new", "declared", "jobs"),
    [
        row(
            "schemas/db.yaml",
            "type: int,",
            "type: int, max: 9,",
            ("changed", "variable", "max", None, "9"),
            (),
            id="max",
        ),
        row("schemas/db.yaml", "secret: true", "", ("changed", "variable", "secret", "true", None), (), id="secret"),
        row("schemas/db.yaml", "{check: port > 0}", "", ("removed", "rule", None, "port > 0", None), (), id="rule"),
        row(
            "schemas/db.yaml",
            '{template: "${root}/in"}',
            "/a/in",
            ("changed", "formula", None, "template: ${root}/in", "/a/in"),
            (),
            id="the-same-value-unless-a-run-overrides-its-input",
        ),
        row(
            "environments/Prod.yaml",
            "",
            "load: [a.txt]",
            ("added", "load", None, None, "a.txt"),
            ("all", "idle", "pinned", "url"),
            id="load",
        ),
        row("schemas/jobs/new.yaml", "", "uses: [db]", ("added", "job", None, None, None), ("new",), id="job"),
        row("environments/Prod/customers/b.yaml", "", "", ("added", "customer", None, None, None), (), id="customer"),
    ],
)
def test_schemas_rules_and_loads_are_listed_too(path, old, new, declared, jobs):
    found = diff(edited(path, old, new), PROD)

    assert [(d.kind, d.what, d.option, d.old, d.new) for d in found.declarations if d.environments] == [declared]
    assert (found.changes, found.jobs) == ((), jobs)


def small(variables, values="", more=None):
    schema = f"variables:\n{variables}"
    return {"schemas/g.yaml": schema, "schemas/jobs/j.yaml": "uses: [g.x]", "environments/E/g.yaml": values} | (
        more or {}
    )


@pytest.mark.parametrize(
    ("variables", "old", "new"),
    [
        row(" x: {type: date, format: '%d/%m/%Y', default: {env: X}}", "%d/%m", "%m/%d", id="spelling-of-a-reference"),
        row(" x: {default: {template: '$${env:X}${env:Y}'}}", "$$", "$", id="text-that-reads-like-a-reference"),
        row(
            " mode: {parameter: true, default: a}\n x: {default: {expr: \"mode == 'b' ? 'good' : 'same'\"}}",
            "good",
            "evil",
            id="a-branch-that-only-a-parameter-takes",
        ),
    ],
)
def test_a_change_that_shows_only_in_a_run_is_a_change(variables, old, new):
    found = diff(small(variables.replace(old, new)), old=small(variables))

    assert found.jobs == ("j",)
    assert found.changes or any(item.environments == ("E",) for item in found.declarations)


@pytest.mark.parametrize("file", ["environments/E/g.yaml", "environments/E/jobs/j.yaml"])
def test_what_a_rule_compares_with_is_shown_although_no_runner_gets_it(file):
    variables = (
        " x: {type: int, parameter: true}\n cap: {type: int, export: false, default: 1}\nrules: [{check: x <= cap}]"
    )
    name = "g.cap" if "jobs" in file else "cap"

    found = diff(small(variables, more={file: f"{name}: 100"}), old=small(variables))

    assert [(c.variable, c.old, c.new, c.exported) for c in found.changes] == [("g.cap", 1, 100, False)]


@pytest.mark.parametrize(
    ("old", "new"), [("choices: ['a, b', c]", "choices: [a, b, c]"), ("pattern: 'c| '", "pattern: 'c|  '")]
)
def test_declarations_that_look_the_same_still_differ(old, new):
    assert diff(small(f" x: {{default: c, {new}}}"), old=small(f" x: {{default: c, {old}}}")).declarations


def test_a_default_that_moved_to_vault_is_not_shown():
    found = diff(small(" x: {default: {vault: a/b#c}}"), old=small(" x: {default: canary4711}"))

    assert (len(found.declarations), "canary4711" in repr(found)) == (1, False)


def test_another_letter_case_is_a_rename():
    (item,) = diff({"environments/PROD.yaml": ""}, old={"environments/Prod.yaml": ""}).declarations

    assert (item.old, item.new, item.environments) == ("Prod", "PROD", ("PROD",))


def test_a_job_that_uses_more_or_under_other_names_is_affected():
    more = diff(edited("schemas/jobs/url.yaml", "db.url", "db.url, db.port"), PROD)
    renamed = diff(edited("schemas/jobs/all.yaml", "db", "{group: db, prefix: db_}"), PROD)

    assert (brief(more), more.jobs) == ([("url", "port", None, 1)], ("url",))
    assert (brief(renamed), renamed.jobs) == ([], ("all",))


@pytest.mark.parametrize(("old", "new"), [("1.5", "1.50"), ("1", "true"), ("1", '"1"'), ('""', "null")])
def test_values_that_python_calls_equal_differ(old, new):
    def files(value):
        return {"schemas/g.yaml": f"variables: {{x: {{type: json, default: [{value}]}}}}", "environments/E.yaml": ""}

    assert len(diff(files(new), old=files(old)).changes) == 1


def test_a_job_that_is_added_or_removed_has_rows_only_for_values_of_its_own():
    files = {f"schemas/{group}.yaml": "variables: {x: {default: 1}, y: {default: 1}}" for group in "ab"}
    files["environments/Prod.yaml"] = ""
    job = {"schemas/jobs/j.yaml": "uses: [a]", "environments/Prod/jobs/j.yaml": "x: 2"}
    without, with_job = snapshot(files), snapshot(files | job)
    assert [(c.variable, c.old, c.new) for c in compare(without, with_job).changes] == [("a.x", None, "2")]
    assert [(c.variable, c.old, c.new) for c in compare(with_job, without).changes] == [("a.x", "2", None)]


@pytest.mark.parametrize(
    ("path", "whose", "jobs"),
    [
        row("environments/Prod/customers/globex.yaml", "globex", ("all",), id="customer"),
        row("environments/Prod/jobs/all/weekly.yaml", "all", ("all",), id="instance"),
    ],
)
def test_a_customer_or_instance_is_not_there_on_the_side_that_lacks_it(path, whose, jobs):
    files = FILES | {path: "db.root: /b"}
    added, removed = diff(files, PROD), diff(FILES, PROD, old=files)

    assert (brief(added), added.changes[0].kind, added.jobs) == ([(whose, "inbox", None, "/b/in")], "added", jobs)
    assert (brief(removed), removed.changes[0].kind) == ([(whose, "inbox", "/b/in", None)], "removed")
    assert (diff(files, PROD, job="all").changes, diff(files, PROD, job="url").changes) == (added.changes, ())


def test_a_new_customer_has_no_row_for_what_changes_for_everyone():
    files = edited("schemas/db.yaml", "default: /a", "default: /b") | {"environments/Prod/customers/new.yaml": ""}

    assert brief(diff(files, PROD)) == [(None, "inbox", "/a/in", "/b/in")]


def test_an_override_that_a_job_only_begins_to_read_has_not_changed():
    files = {
        "schemas/a.yaml": "variables: {x: {default: 1}}",
        "schemas/b.yaml": "variables: {y: {default: 1}}",
        "schemas/jobs/j.yaml": "uses: [b]",
        "environments/Prod/jobs/j.yaml": "a.x: 2",
    }
    reading = files | {"environments/Prod/b.yaml": 'y: {template: "${a.x}"}'}
    changes = compare(snapshot(files), snapshot(reading), intermediates=True).changes
    assert [(c.job, c.variable, c.old, c.new) for c in changes] == [("j", "b.y", "1", "2")]


def test_one_jobs_view_leaves_out_what_it_does_not_get():
    files = edited("environments/Prod/db.yaml", "host: p", "host: p\nport: 2\nroot: /b")

    assert brief(diff(files, PROD, job="url")) == [(None, "url", "p:1", "p:2")]
    assert diff(files, PROD, job="pinned").is_empty


def test_a_document_that_cannot_be_read_is_refused_not_shown_as_removed():
    with pytest.raises(Refusal, match="YAML"):
        diff(FILES | {"environments/Prod/db.yaml": "["})


def walked(files, customers):
    """Compute what every runner gets by planning each context in full."""
    whole, found = snapshot(files), {}
    for selection in every_selection(customers):
        plan = select(whole, selection)
        shown = previews(plan)
        found[selection] = {
            key: (preview := shown[key]) and (preview.fingerprint, preview.with_parameters)
            for _, key in plan.selected
            if plan.entries[key].variable.export
        }
    return found


@pytest.mark.parametrize(
    ("strategy", "customers", "listed_pairs"),
    [row(estates(), CUSTOMERS, 1000, id="every-pair"), row(paired_estates(), MANY_CUSTOMERS, 0, id="examples")],
)
@settings(max_examples=100)
@given(st.data())
def test_the_affected_jobs_are_exactly_those_that_a_walk_of_every_context_finds(
    strategy, customers, listed_pairs, data
):
    old, other = data.draw(strategy), data.draw(strategy)
    new = old | {
        path: other[path] for path in data.draw(st.lists(st.sampled_from(sorted(old)), min_size=1, max_size=3))
    }
    before, after = walked(old, customers), walked(new, customers)
    differing = [selection for selection in before if before[selection] != after[selection]]

    with patch("configsvc.review.diff.pairs.MAX_LISTED_PAIRS", listed_pairs):
        found = diff(new, old=old)

    assert set(found.jobs) == {selection.job for selection in differing} - {None}
    assert {(c.environment, c.variable) for c in found.changes} >= {
        (s.environment, key) for s in differing for key in after[s] if before[s].get(key) != after[s][key]
    }
