"""The diff of a refactoring names its moves, and shows only what really differs."""

from collections import Counter

import pytest

from configsvc.documents.contents import PARTIAL
from configsvc.model.diff import Diff, Move
from configsvc.model.problems import Refusal
from configsvc.review.diff.compare import compare
from configsvc.review.diff.html import html
from configsvc.review.diff.markdown import markdown
from configsvc.review.diff.outline import outline
from configsvc.review.diff.refactoring import moves
from configsvc.review.diff.refactoring.summary import with_refactoring
from configsvc.review.diff.rows import plain
from configsvc.review.renames import find_renames
from configsvc.review.scope.affected import affected_by_edit
from configsvc.store import wire
from tests.review.test_equivalence import replaced
from tests.server.web.test_groups_jobs_and_values import User
from tests.support.renamed_estates import Estate, walk
from tests.support.workspaces import snapshot

SAME = "no job gets anything different"
FILES = {
    "schemas/db.yaml": """
        variables:
          host: {default: localhost}
          port: {type: int, default: 5432}
          password: {secret: true, default: {env: PASSWORD}}
          url: {default: {template: "${db.host}:${port}/${password}"}}
        rules: [{check: db.port > 0}]
        connection: {url: "${url}"}
        """,
    "schemas/mail.yaml": "variables: {subject: {default: {template: 'From ${db.host}'}}}",
    "schemas/jobs/load.yaml": "uses: [db, mail]\nvariables: {size: {default: 10}}",
    "schemas/jobs/send.yaml": "uses: [mail]\nvariables: {size: {default: 20}}",
    "environments/Dev.yaml": "",
    "environments/Prod/db.yaml": "host: prod1",
    "environments/Prod/jobs/load.yaml": "db.port: 6000",
    "environments/Prod/jobs/load/night.yaml": "db.port: 7000",
    "environments/Prod/customers/acme.yaml": "db.host: tenant1",
}
RENAMED = replaced(FILES, "db", "sql")
VARIABLE = replaced(replaced(replaced(FILES, "db.host", "db.server"), "host: p", "server: p"), "host: {", "server: {")
KEPT_EXPORT = replaced(VARIABLE, "server: {", "server: {export_as: host, ")
MOVED = FILES | {
    "schemas/batch.yaml": "variables: {size: {default: 10}}",
    "schemas/jobs/load.yaml": "uses: [db, mail, batch]",
    "schemas/jobs/send.yaml": "uses: [mail, batch]",
    "environments/Dev/jobs/send.yaml": "size: 20",
    "environments/Prod/jobs/send.yaml": "size: 20",
}


def diff(before, after, job=None):
    part = affected_by_edit(snapshot(before), snapshot(after))
    return with_refactoring(part.old, part.new, compare(part.old, part.new, job=job), job)


def rows(found):
    return [
        (plain(section.title), row.subject, row.old and row.old.text, row.new and row.new.text)
        for section in outline(found, "a", "b").sections
        for row in section.rows
    ]


@pytest.mark.parametrize(
    ("after", "row"),
    [
        pytest.param(RENAMED, ("renamed group", "db", "sql"), id="group"),
        pytest.param(replaced(FILES, "load", "fill"), ("renamed job", "load", "fill"), id="job"),
        pytest.param(replaced(FILES, "acme", "zeta"), ("renamed customer", "acme", "zeta"), id="customer"),
        pytest.param(KEPT_EXPORT, ("renamed variable", "db.host", "db.server"), id="variable"),
    ],
)
def test_a_rename_is_one_row(after, row):
    found = diff(FILES, after)

    assert rows(found) == [("Renamed and moved", *row)]
    assert all(SAME in text and row[0] in text for text in (markdown(found, "a", "b"), html(found, "a", "b")))


def test_variables_of_jobs_are_moved_to_a_group():
    found = diff(FILES, MOVED)

    assert rows(found) == [
        ("Renamed and moved", "moved 2 variables", "jobs/load.size, jobs/send.size", "batch.size"),
        ("Removed and added", "group batch", None, None),
    ]
    assert SAME in outline(found, "a", "b").summary


def test_a_merged_group_is_one_row():
    before = FILES | {"schemas/post.yaml": FILES["schemas/mail.yaml"]}
    before["schemas/jobs/send.yaml"] = FILES["schemas/jobs/send.yaml"].replace("mail", "post")

    assert rows(diff(before, FILES)) == [("Renamed and moved", "merged group", "post", "mail")]


@pytest.mark.parametrize(
    ("after", "expected", "jobs"),
    [
        pytest.param(
            replaced(RENAMED, "7000", "7001"),
            [
                ("Prod", "sql.port", "7000", "7001"),
                ("Prod", "sql.url", "prod1:7000/${env:PASSWORD}", "prod1:7001/${env:PASSWORD}"),
                ("Prod", "sql.url", "tenant1:7000/${env:PASSWORD}", "tenant1:7001/${env:PASSWORD}"),
            ],
            ("load",),
            id="override",
        ),
        pytest.param(
            replaced(RENAMED, "type: int,", "type: int, max: 9000,"),
            [("Schemas, rules and loads", "variable sql.port: max", None, "9000")],
            ("load",),
            id="option",
        ),
        pytest.param(
            replaced(RENAMED, "> 0", "> 1"),
            [
                ("Schemas, rules and loads", "rule of sql", *texts)
                for texts in (("db.port > 0", None), (None, "sql.port > 1"))
            ],
            ("load",),
            id="rule",
        ),
        pytest.param(
            VARIABLE,
            [("Schemas, rules and loads", "variable db.server: exported name", "host", "server")],
            ("load",),
            id="exported-name",
        ),
        pytest.param(
            replaced(replaced(FILES, "load", "fill"), "default: 10", "default: 11"),
            [
                *((name, "job.size", '"10"', '"11"') for name in ("Dev", "Prod")),
                ("Schemas, rules and loads", "variable fill.size: default", "10", "11"),
            ],
            ("fill",),
            id="renamed-job",
        ),
        pytest.param(
            MOVED | {"environments/Dev/jobs/send.yaml": ""},
            [("Removed and added", "group batch", None, None), ("Dev", "batch.size", '"20"', '"10"')],
            ("send",),
            id="lost-override",
        ),
    ],
)
def test_an_edit_beside_a_rename_is_shown_alone(after, expected, jobs):
    found = diff(FILES, after)

    assert rows(found)[1:] == expected
    assert found.refactoring.jobs == jobs
    assert SAME not in markdown(found, "a", "b").lower()


def test_a_value_that_is_computed_from_a_renamed_customers_name_affects_its_jobs():
    before = replaced(FILES, "From ${db.host}", "For ${run.customer}")

    found = diff(before, replaced(before, "acme", "zeta"))

    assert (rows(found)[1:], found.refactoring.jobs) == (
        [("Prod", "mail.subject", "For acme", "For zeta")],
        ("load", "send"),
    )


def test_a_reference_that_changes_in_a_rename_is_flagged():
    page = outline(diff(FILES, replaced(RENAMED, "PASSWORD", "OTHER")), "a", "b")

    assert {row.subject for s in page.sections for row in s.rows if row.flag} == {"sql.password", "sql.url"}


def test_a_value_that_becomes_secret_in_a_rename_is_masked():
    before = replaced(FILES, "secret: true, default: {env: PASSWORD}", "secret: false, default: hunter22")

    assert "hunter22" not in repr(wire.to_json(diff(before, RENAMED)))


def test_values_that_become_defaults_and_fallbacks_are_moved():
    before = {
        "schemas/db.yaml": "variables: {host: {}, port: {}}",
        "schemas/jobs/load.yaml": "uses: [db]\nvariables: {size: {}}",
        "environments/Dev/db.yaml": "host: h\nport: 1",
        "environments/Dev/jobs/load.yaml": "port: 1\nsize: 2",
        "environments/Prod/db.yaml": "host: p\nport: 1",
        "environments/Prod/jobs/load.yaml": "size: 2",
    }
    after = {
        "schemas/db.yaml": "variables: {host: {}, port: {default: 1}}\nfallback: {except: [Prod], values: {host: h}}",
        "schemas/jobs/load.yaml": "uses: [db]\nvariables: {size: {default: 2}}",
        "environments/Dev.yaml": "fallbacks: true",
        "environments/Prod/db.yaml": "host: p",
    }

    found = diff(before, after)

    assert [row[1:] for row in rows(found)] == [
        ("moved value", "db.host", "the schema's fallback"),
        ("moved 2 values", "db.port, jobs/load.size", "the schema's default"),
        ("environment Dev: fallbacks", None, "true"),
        ("db.port", '"1"', '"1"'),
    ]
    assert outline(found, "a", "b").summary == f"3 values moved, 1 override removed, 1 other change: {SAME}."


def test_a_jobs_override_that_becomes_its_fallback_is_not_called_a_default():
    after = {path: text for path, text in FILES.items() if path != "environments/Prod/jobs/load.yaml"}
    after["schemas/jobs/load.yaml"] += "\nfallback: {values: {db.port: 6000}}"

    found = diff(FILES, after | {"environments/Prod.yaml": "fallbacks: true"})

    assert found.refactoring.moves == (Move("moved", "value", "db.port of jobs/load", "fallback"),)


def group(default="one", fallback="", variable="k: {"):
    return f"variables: {{{variable}default: {default}}}}}\n" + (fallback and f"fallback: {{{fallback}}}")


def estate(**groups):
    """Return files in which no environment gets a default or a fallback, and each job uses the group of its name."""
    files = {"environments/Dev.yaml": "", "schemas/jobs/b.yaml": "uses: [b]"}
    files["schemas/jobs/a.yaml"] = "uses: [a]" if "a" in groups else "uses: [b]"
    for name, text in groups.items():
        files[f"schemas/{name}.yaml"] = text
        files[f"environments/Dev/{name}.yaml"] = "m: set" if "export_as" in text else "k: set"
    return files


GOOD, OTHER, AS_M = "values: {k: good}", "values: {k: other}", "m: {export_as: k, "
TWO = estate(a=group(), b=group())
TWO_FALLBACKS = estate(a=group(fallback=GOOD), b=group(fallback=GOOD))
ONE_FALLBACK = estate(b=group(fallback=GOOD))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param(TWO_FALLBACKS, ONE_FALLBACK, [], id="only-merged"),
        pytest.param(TWO, estate(b=group("other")), [("default", "one", "other")], id="merged-default"),
        pytest.param(
            estate(a=group("other"), b=group()),
            estate(b=group("other")),
            [("default", "one", "other")],
            id="takes-the-other-default",
        ),
        pytest.param(TWO, ONE_FALLBACK, [("fallback for k", None, "good")], id="merged-gains"),
        pytest.param(TWO_FALLBACKS, estate(b=group()), [("fallback for k", "good", None)], id="merged-loses"),
        pytest.param(
            TWO_FALLBACKS, estate(b=group(fallback=OTHER)), [("fallback for k", "good", "other")], id="merged-changes"
        ),
        pytest.param(ONE_FALLBACK, estate(b=group("one", "values: {m: good}", AS_M)), [], id="only-renamed"),
        pytest.param(
            ONE_FALLBACK,
            estate(b=group("one", "values: {m: other}", AS_M)),
            [("fallback for m", "good", "other")],
            id="renamed-changes",
        ),
        pytest.param(
            ONE_FALLBACK, estate(b=group(variable=AS_M)), [("fallback for m", "good", None)], id="renamed-loses"
        ),
        pytest.param(
            ONE_FALLBACK | {"schemas/jobs/a.yaml": "uses: [b]\nfallback: {values: {k: good}}"},
            estate(b=group("one", "values: {m: good}", AS_M))
            | {"schemas/jobs/a.yaml": "uses: [b]\nfallback: {values: {b.m: other}}"},
            [("fallback for b.m", "good", "other")],
            id="renamed-in-a-job",
        ),
        pytest.param(
            estate(b=group()),
            estate(b=group("set")) | {"environments/Dev/b.yaml": ""},
            [("default", "one", "set")],
            id="moved-value-replaces-a-default",
        ),
        pytest.param(
            {"environments/Dev.yaml": "", "schemas/jobs/a.yaml": group(fallback=f"except: [Dev], {GOOD}")},
            {"environments/Dev.yaml": "", "schemas/jobs/a.yaml": "uses: [b]", "schemas/b.yaml": group(fallback=GOOD)},
            [("fallback except", "Dev", None)],
            id="moved-without-its-except",
        ),
    ],
)
def test_an_edited_default_or_fallback_is_shown_though_no_environment_gets_it(before, after, expected):
    found = diff(before, after).refactoring.declarations

    assert [
        (item.option, *(text and text.strip('"') for text in (item.old, item.new)))
        for item in found
        if item.option and item.schema == ("jobs/a" if "b.m" in str(after) else "b")
    ] == expected


def test_renames_and_moved_values_are_looked_for_once(monkeypatch):
    calls = Counter()

    def counted(name):
        real = getattr(moves, name)
        return lambda *sides: calls.update([name]) or real(*sides)

    for name in ("find_renames", "changed_schemas"):
        monkeypatch.setattr(moves, name, counted(name))

    assert diff(FILES, RENAMED).refactoring
    assert calls == {"find_renames": 1, "changed_schemas": 1}


def test_an_ordinary_edit_is_no_refactoring():
    assert diff(FILES, replaced(FILES, "5432", "5433")).refactoring is None


def test_what_approvals_act_on_stays_a_removal_and_an_addition():
    found = diff(FILES, RENAMED)

    assert found._replace(refactoring=None) == compare(*affected_by_edit(snapshot(FILES), snapshot(RENAMED))[:2])
    assert {(c.environment, c.kind) for c in found.changes} >= {("Prod", "removed"), ("Prod", "added")}
    assert wire.from_json(Diff, wire.to_json(found)).refactoring.moves == (Move("renamed", "group", "db", "sql"),)


def test_nothing_is_claimed_about_environments_that_are_not_seen():
    old, new = snapshot(FILES), snapshot(replaced(RENAMED, "prod1", "prod2"))
    only_dev = with_refactoring(old, new, compare(old, new, [("Dev", "Dev")]))
    scoped = diff(FILES | {PARTIAL: ""}, RENAMED | {PARTIAL: ""})

    assert [(len(rows(found)), found.refactoring.proved) for found in (only_dev, scoped)] == [(1, False)] * 2


def test_one_jobs_view_leaves_out_the_edits_of_others():
    after = replaced(RENAMED, "7000", "7001")

    assert [bool(diff(FILES, after, job).refactoring.changes) for job in ("load", "send")] == [True, False]


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in range(0, 200, 100)], ids=str)
def test_the_diff_agrees_with_a_walk_of_every_context(seeds):
    outcomes = Counter()
    for seed in seeds:
        estate = Estate(seed)
        before, after = estate.files(), (estate.edited() if seed % 3 else estate).files(estate.renames())
        try:
            found = diff(before, after).refactoring
        except Refusal:
            continue
        if found:
            old, new = snapshot(before), snapshot(after)
            was, now = walk(old, find_renames(old, new)), walk(new)
            outcomes[found.proved] += 1
            assert not found.proved or was == now, seed
            assert not found.proved or all(change.same_value for change in found.changes), seed
            differing = {at[1] for at in was.keys() & now.keys() if _values_differ(was[at][None], now[at][None])}
            assert differing <= {*found.jobs}, seed
            assert not differing or found.changes or found.declarations, seed
    assert min(outcomes[True], outcomes[False]) > len(seeds) // 6


def _values_differ(one, other):
    """Return whether two valid contexts differ in more than secrecy, which the list of affected jobs leaves out."""
    return one and other and {k: v[0] for k, v in one.items()} != {k: v[0] for k, v in other.items()}


def test_a_rename_waits_for_approval_and_is_shown_as_one_everywhere(server, folder):
    project = server.project().publish(FILES)
    project.direct.changes.protect("Prod", 1, "root")
    folder.ok("pull", env=project.environ)
    for path in FILES.keys() - RENAMED.keys():
        (folder.root / path).unlink()

    texts = [folder.write(RENAMED).ok("diff", env=project.environ).out]
    assert folder.run("push", "-m", "Tidy", env=project.environ).status == 5
    texts += [folder.ok("change", "show", "1", env=project.environ).out, User(project).open("changes/1").get_text()]

    assert [SAME in text and "renamed group" in text and "sql.port" not in text for text in texts] == [True] * 3


def test_a_revisions_page_shows_the_rename_and_the_edit_beside_it(server):
    after = replaced(RENAMED, "default: 20", "default: 21")
    user = User(server.project().publish(FILES).publish(dict.fromkeys(FILES) | after))

    whole, filtered = (user.open(page).get_text() for page in ("history/2", "history/2?group=sql"))

    assert ["renamed group" in whole, "job.size" in whole, "sql.port" in whole, SAME in whole] == [1, 1, 0, 0]
    assert ["renamed group" in filtered, "job.size" in filtered] == [True, False]


def test_a_push_says_what_it_renames(folder):
    folder.write(FILES).ok("push", "-m", "First")
    (folder.root / "environments/Prod/customers/acme.yaml").rename(folder.root / "environments/Prod/customers/z.yaml")

    assert folder.ok("push", "-m", "Rename").out == f"Published revision 2.\n  1 customer renamed: {SAME}.\n"
