"""`ctx rename`, `ctx move` and `ctx merge`."""

import pytest

from configsvc.commands.shared.refactoring import refactor
from configsvc.model.problems import Refusal
from configsvc.model.renames import Renames
from configsvc.workspace.folder import Workspace
from tests.support.workspaces import Folder

ENVIRONMENTS = {"environments/Dev.yaml": "", "environments/Prod.yaml": ""}


def check(folder, command, before, after):
    """Run a command, and compare all the files. In `after`, None is a file that is gone."""
    result = folder.write(ENVIRONMENTS | before).ok(*command.split())
    files = {path: text for path, text in (ENVIRONMENTS | before | after).items() if text is not None}
    assert texts(folder) == texts(Folder(folder.root.with_name("expected")).write(files))
    return result


def texts(folder):
    return {path: content.decode() for path, content in folder.tree().items() if content is not None}


def named(files, **names):
    def filled(text):
        for placeholder, name in names.items():
            text = text.replace(placeholder, name)
        return text

    return {filled(path): filled(text) for path, text in files.items()}


MENTIONS = {
    "schemas/GROUP.yml": """
        # db.host stays in a comment
        variables:
          NAME: {default: db.hostEXPORT}  # and in a plain value
          url:
            default: {template: "//${ NAME }/$${host}"}
        rules:
          - check: >
              NAME != "host" &&
              size(GROUP.NAME) > 0
        connection: {driver: mysql, host: "${NAME}"}
        fallback:
          values: {NAME: spare}
    """,
    "schemas/other.yaml": "variables: {copy: {default: {expr: 'GROUP.NAME + \"db.host\"'}}}\r\n",
    "schemas/jobs/j.yaml": "uses:\n  - GROUP.NAME  # one\n  - {group: GROUP, prefix: p_, variables: [url, NAME]}\n",
    "schemas/jobs/k.yaml": "uses: GROUP\nrules: [{check: NAME != ''}]\nfallback: {values: {GROUP.NAME: mine}}\n",
    "environments/QA.yaml": "fallbacks: true\n",
    "environments/Dev/GROUP.yaml": "# why\nNAME: dev\n",
    "environments/Dev/jobs/j.yaml": "p_host: j\n",
    "environments/Dev/jobs/j/i.yaml": "GROUP.NAME: i\n",
    "environments/Prod/customers/c.yaml": "GROUP.NAME: c\n",
    "environments/Prod/customers/c/k.yaml": "NAME: ck\n",
}
ORIGINAL = named(MENTIONS, GROUP="db", NAME="host", EXPORT="")


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("rename group db store", {"GROUP": "store", "NAME": "host", "EXPORT": ""}),
        ("rename group db DB", {"GROUP": "DB", "NAME": "host", "EXPORT": ""}),
        ("rename variable db.host db.server", {"GROUP": "db", "NAME": "server", "EXPORT": ", export_as: host"}),
    ],
)
def test_a_rename_rewrites_every_mention_and_nothing_else(folder, command, names):
    check(folder, command, ORIGINAL, dict.fromkeys(ORIGINAL) | named(MENTIONS, **names))


def test_renaming_back_removes_export_as(folder):
    before = texts(folder.write(ORIGINAL))
    folder.ok("rename", "variable", "db.host", "server")
    folder.ok("rename", "variable", "db.server", "host")
    assert texts(folder) == before


@pytest.mark.parametrize(
    "steps", [["db.host server --rename-export"], ["host server", "server server --rename-export"]]
)
def test_rename_export_changes_the_name_that_jobs_get(folder, steps):
    folder.write(ORIGINAL)
    for step in steps:
        folder.ok("rename", "variable", *step.split())
    exported = folder.ok("export", "--env", "Dev", "--job", "j", "--format", "json").json
    assert exported == {"server": "j", "p_server": "j", "p_url": "//j/${host}"}


def test_a_name_that_would_mean_something_else_is_qualified(folder):
    job = "uses: [g]\nvariables:\n  OWN: {default: 1EXPORT}\n  both: {default: {expr: '[OWN].map(x, x + NAME)[0]'}}\n"
    files = {"schemas/g.yaml": "variables: {b: {default: 2}}\n", "schemas/jobs/j.yaml": job}
    before, after = (
        named(files, OWN="a", NAME="b", EXPORT=""),
        named(files, OWN="b", NAME="g.b", EXPORT=", export_as: a"),
    )
    check(folder, "rename variable a b --job j", before, after)


def test_a_name_is_not_captured_by_a_macro_and_plain_text_stays_plain(folder):
    group = (
        "variables:\n  a: {default: p}\n  b: {default: {expr: \"['q'].map(x, x + a)[0]\"}}\n  c: {default: '${x}'}\n"
    )
    folder.write(ENVIRONMENTS | {"schemas/g.yaml": group}).ok("rename", "variable", "g.a", "x")
    assert folder.ok("export", "--env", "Dev", "--format", "json").json == {"a": "p", "b": "qp", "c": "${x}"}


@pytest.mark.parametrize("command", ["rename variable g.a x", "rename variable g.b x", "move g.a --to h"])
def test_only_the_aliases_in_the_way_are_written_out(folder, command):
    schema = "variables:\n  a: &n {default: 1}\n  b: *n\n  c:\n    <<: *n  # too\n  d: &m {default: 2}\n  e: *m\n"
    folder.write(ENVIRONMENTS | {"schemas/g.yaml": schema}).ok(*command.split())
    assert folder.ok("export", "--env", "Dev", "--format", "json").json == dict(zip("abcde", "11122", strict=True))
    assert folder.text("schemas/g.yaml").endswith("  c: {default: 1}  # too\n  d: &m {default: 2}\n  e: *m\n")


def test_move_takes_comments_values_and_rules_along(folder):
    before = {
        "schemas/a.yaml": """
            variables:
              # The limit
              most:
                type: int  # whole
                default: 5
              least: {type: int, default: 1}
            rules:
              # In order
              - check: least <= most
        """,
        "schemas/b.yaml": "variables:\n  other: {default: x}\n",
        "schemas/jobs/j.yaml": "uses: [a]\n",
        "schemas/jobs/k.yaml": "uses: [b]\n",
        "environments/Prod/a.yaml": "# Measured\nmost: 9  # in May\n",
    }
    after = {
        "schemas/a.yaml": """
            variables:
              least: {type: int, default: 1}
            rules:
              # In order
              - check: least <= b.most
        """,
        "schemas/b.yaml": """
            variables:
              other: {default: x}
              # The limit
              most:
                type: int  # whole
                default: 5
            rules:
              # In order
              - check: a.least <= most
        """,
        "schemas/jobs/j.yaml": "uses: [a, b.most]\n",
        "schemas/jobs/k.yaml": "uses: [b.other]\n",
        "environments/Prod/a.yaml": None,
        "environments/Prod/b.yaml": "# Measured\nmost: 9  # in May\n",
    }
    check(folder, "move a.most --to b", before, after)


def test_the_jobs_most_common_values_go_to_the_group(folder):
    before = {f"schemas/jobs/{job}.yaml": f"variables:\n  n: {{default: {n}}}\n" for job, n in ("j1", "k2", "l2")}
    before |= {f"environments/Prod/jobs/{job}.yaml": f"n: {n}\n" for job, n in ("j7", "k7", "l8")}
    after = {f"schemas/jobs/{job}.yaml": "uses:\n  - g\n" for job in "jkl"} | {
        "schemas/g.yaml": "variables:\n  n: {default: null}\n",
        "environments/Dev/g.yaml": "n: 2\n",
        "environments/Dev/jobs/j.yaml": "g.n: 1\n",
        "environments/Prod/g.yaml": "n: 7\n",
        "environments/Prod/jobs/j.yaml": None,
        "environments/Prod/jobs/k.yaml": None,
    }
    check(folder, "move n --to g --job j --job k --job l", before, after)


def test_equal_fallbacks_of_jobs_become_the_groups(folder):
    schema = "variables:\n  key: {secret: true}\nfallback:\n  from: Default\n  values:\n    key: {vault: kv/a#b}\n"
    before = {"schemas/jobs/j.yaml": schema, "schemas/jobs/k.yaml": schema}
    before |= dict.fromkeys(ENVIRONMENTS, "fallbacks: true\n")
    folder.write(before).ok("move", "key", "--to", "g", "--job", "j", "--job", "k")
    assert texts(folder) == before | dict.fromkeys(["schemas/jobs/j.yaml", "schemas/jobs/k.yaml"], "uses:\n  - g\n") | {
        "schemas/g.yaml": schema
    }


def test_a_moved_variable_exists_in_the_same_environments(folder):
    before = {
        "schemas/a.yaml": "environments: [Prod]\nvariables:\n  x: {default: 1}\n",
        "schemas/b.yaml": "environments: [Dev]\nvariables:\n  y: {default: 2}\n",
        "schemas/jobs/j.yaml": "uses: [a, b]\n",
    }
    merged = "variables:\n  y: {default: 2, environments: [Dev]}\n  x: {default: 1, environments: [Prod]}\n"
    after = {"schemas/a.yaml": None, "schemas/b.yaml": f"environments: [Dev, Prod]\n{merged}"}
    check(folder, "merge a --into b", before, after | {"schemas/jobs/j.yaml": "uses: [b]\n"})


TWINS = {
    "schemas/a.yaml": "variables:\n  host: {}\n",
    "schemas/b.yaml": "variables:\n  host: {}\n",
    "schemas/jobs/j.yaml": "uses: [a]\n",
    "schemas/jobs/k.yaml": "uses: [b]\n",
    "environments/Dev/a.yaml": "host: dev\n",
    "environments/Dev/b.yaml": "host: dev  # shared\n",
    "environments/Prod/a.yaml": "host: one\n",
    "environments/Prod/b.yaml": "host: two\n",
    "environments/Prod/customers/c.yaml": "a.host: theirs\n",
}


def test_merged_values_that_differ_become_overrides(folder):
    after = dict.fromkeys(path for path in TWINS if path.endswith("/b.yaml")) | {
        "schemas/jobs/k.yaml": "uses: [a]\n",
        "environments/Dev/a.yaml": "# shared\nhost: dev\n",
        "environments/Prod/jobs/k.yaml": "a.host: two\n",
        "environments/Prod/customers/c/k.yaml": "a.host: two\n",
    }
    check(folder, "merge a b --into a", TWINS, after)


@pytest.mark.parametrize(
    ("command", "names"),
    [("rename job j x", {"JOB": "x", "CUSTOMER": "c"}), ("rename customer c x", {"JOB": "j", "CUSTOMER": "x"})],
)
def test_a_job_or_customer_takes_its_files_along(folder, command, names):
    stems = ("jobs/JOB", "jobs/JOB/i", "customers/CUSTOMER/JOB")
    files = {f"environments/Dev/{stem}.yaml": f"n: {n}\n" for n, stem in enumerate(stems)}
    files["environments/Prod/customers/CUSTOMER.yml"] = ""
    files["schemas/jobs/JOB.yaml"] = """
        variables: {n: {default: {expr: "run.job == 'JOB' ? 'j' : 'c'"}}}
        rules: [{check: 'run.customer in ["d", "CUSTOMER"] || n != "c"'}]
    """
    before = named(files, JOB="j", CUSTOMER="c")
    check(folder, command, before, dict.fromkeys(before) | named(files, **names))


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        ("rename group a b", {}, "ctx merge a --into b"),
        ("rename group a B", {}, "only in letter case"),
        ("rename group a jobs", {}, "not a valid name"),
        ("rename job j ../x", {}, "cannot be the name"),
        ("rename customer cc x", {}, 'no customer "cc"'),
        ("rename variable a.hots x", {}, 'Did you mean "a.host"'),
        ("rename variable a.host b.host", {}, "b.host exists already"),
        ("move host --to g", {}, "could mean a.host or b.host"),
        ("move host --to g --job j", {}, 'no variable "host" in the job j'),
        ("merge a --into a", {}, "into itself"),
        ("merge b --into a", {"schemas/b.yaml": "variables: {host: {locked: true}}"}, "differ in locked"),
        ("merge b --into a", {"schemas/jobs/k.yaml": "uses: [a, {group: b, prefix: b_}]"}, "reads both"),
        ("rename group a x", {"environments/Dev/jobs/j.yaml": "hots: x"}, 'no variable "hots"'),
        ("rename group a x", {"environments/Dev/jobs/j.yaml": "a: ["}, "not valid YAML"),
        ("rename group a x", {"environments/Dev.yaml": "load: x.properties", "x.properties": "a.host=h"}, "ignore"),
        ("rename job j x", {"environments/Dev/jobs/j.yaml": "host: {template: '${run.job}'}"}, "run.job"),
        (
            "rename customer c x",
            {
                "environments/Prod/customers/c.yaml": "a.host: {file: environments/Prod/customers/c/host.txt}",
                "environments/Prod/customers/c/host.txt": "h",
            },
            "would move that folder",
        ),
        (
            "move y --to g --job l",
            {"schemas/jobs/l.yaml": "variables: {x: {default: 1}, y: {default: {template: '${x}'}}}"},
            "Move x to g too",
        ),
        (
            "move c.host --to g",
            {
                "schemas/c.yaml": "variables: {host: {default: h}, user: {default: u}}\n"
                "connection: {driver: mysql, host: '${host}', user: '${user}'}"
            },
            "Move them together",
        ),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(folder, command, files, message):
    before = folder.write(ENVIRONMENTS | TWINS | files).tree()
    result = folder.run(*command.split())
    assert (result.status, folder.tree()) == (1, before)
    assert message in result.err


def test_a_formula_of_a_merged_group_follows_the_jobs_override(folder):
    schema = "variables:\n  host: {}\n  url: {default: {template: '//${host}'}}\n"
    folder.write(ENVIRONMENTS | TWINS | {"schemas/b.yaml": schema}).ok("merge", "b", "--into", "a")
    assert folder.ok("get", "url", "--env", "Prod", "--job", "k").out == "//two\n"


def test_a_dry_run_lists_the_files_and_writes_nothing(folder):
    before = folder.write(ENVIRONMENTS | TWINS).tree()
    lines = folder.ok("merge", "b", "--into", "a", "--dry-run").err.splitlines()
    assert {"Would remove schemas/b.yaml", "Would change schemas/jobs/k.yaml"} <= set(lines)
    assert folder.tree() == before


def test_a_variable_that_was_once_secret_is_not_unmasked(example):
    example.write({"schemas/g.yaml": "variables: {x: {secret: true, default: {env: X}}}"}).ok("push", "-m", "Start")
    example.write({"schemas/g.yaml": "variables: {x: {default: {env: X}}}"}).ok("push", "-m", "Unmark")
    assert "would not be masked" in example.run("rename", "group", "g", "h").err


def test_a_rename_warns_of_the_tokens_that_name_the_old_job_or_customer(example):
    example.ok("push", "-m", "Start")
    for name, *scope in (["nightly", "--job", "load_employees"], ["theirs", "--customer", "acme"], ["any"]):
        example.ok("token", "create", name, "--role", "runner", "--env", "Production", *scope)
    for command, token in (("job load_employees load_staff", "nightly"), ("customer acme acme2", "theirs")):
        warnings = [line for line in example.ok("rename", *command.split()).err.splitlines() if "warning" in line]
        assert [line.split()[3] for line in warnings] == [token]


def test_a_rename_without_a_store_creates_none(example):
    assert "warning" not in example.ok("rename", "job", "load_employees", "load_staff").err
    assert not (example.root / ".ctx/store.db").exists()


DAY = "variables: {day: {parameter: true, default: none}}\n"
OWN_DAYS = {"schemas/jobs/p.yaml": DAY, "schemas/jobs/c.yaml": DAY}
GROUPS_DAYS = {"schemas/a.yaml": DAY, "schemas/b.yaml": DAY}
GROUPS_DAYS |= {"schemas/jobs/p.yaml": "uses: [a]\n", "schemas/jobs/c.yaml": "uses: [b]\n"}


@pytest.mark.parametrize(
    ("files", "command", "words"),
    [
        (OWN_DAYS, "move day --job p --to g", "add --job c"),
        (OWN_DAYS | {"schemas/jobs/c.yaml": "variables: {day: {default: x}}"}, "move day --job c --to g", "no longer"),
        (GROUPS_DAYS, "merge a --into b", "begin to be passed between c and p"),
        (GROUPS_DAYS | {"schemas/jobs/p.yaml": DAY}, "move day --job p --to b", "begin to be passed"),
    ],
)
def test_a_change_in_which_jobs_share_a_parameter_is_refused(folder, files, command, words):
    before = folder.write(ENVIRONMENTS | files).tree()
    result = folder.run(*command.split())
    assert (result.status, folder.tree()) == (1, before)
    assert words in result.err


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (OWN_DAYS, "move day --job p --job c --to g"),
        (OWN_DAYS, "rename variable day date --job p"),
        (OWN_DAYS, "rename job p q"),
        (GROUPS_DAYS, "move a.day --to g"),
        (GROUPS_DAYS | {"schemas/jobs/c.yaml": "uses: [a]\n"}, "merge a --into b"),
    ],
)
def test_a_parameter_that_the_same_jobs_share_may_move(folder, files, command):
    assert "warning" not in folder.write(ENVIRONMENTS | files).ok(*command.split()).err


def test_a_shared_parameters_export_is_renamed_for_all_its_jobs_or_not_at_all(folder):
    before = folder.write(ENVIRONMENTS | OWN_DAYS).tree()
    result = folder.run("rename", "variable", "day", "d", "--job", "p", "--rename-export")
    assert (result.status, folder.tree()) == (1, before)
    folder.ok(*result.err.split("`")[1].split()[1:])
    folder.ok("rename", "variable", "GROUP.day", "d", "--rename-export")
    assert [folder.ok("get", "d", "--env", "Dev", "--job", job).out for job in "pc"] == ["none\n"] * 2


def test_tidy_does_not_restore_a_default_that_a_move_dropped(folder):
    files = {f"schemas/jobs/{job}.yaml": f"variables: {{n: {{default: {job}}}}}" for job in "ab"}
    files |= {f"environments/{name}/jobs/{job}.yaml": "n: same" for name in ("Dev", "Prod") for job in "ab"}
    folder.write(ENVIRONMENTS | files).ok("move", "n", "--job", "a", "--job", "b", "--to", "g")
    folder.ok("tidy", "--apply")
    assert folder.write({"environments/Later.yaml": ""}).run("get", "n", "--env", "Later", "--job", "a").status == 1


TABLES = {job: f"variables: {{table: {{default: {table}}}}}\n" for job, table in zip("abc", "oos", strict=True)}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (
            {f"schemas/jobs/{job}.yaml": text for job, text in TABLES.items()},
            "move table --job a --job b --job c --to g",
        ),
        (
            {f"schemas/{name}.yaml": text for name, text in TABLES.items()}
            | {f"schemas/jobs/{name}.yaml": f"uses: [{name}]" for name in TABLES},
            "merge b c --into a",
        ),
    ],
)
def test_a_later_environment_must_give_a_value_whose_defaults_differed(folder, files, command):
    assert "need an override: c." in folder.write(ENVIRONMENTS | files).ok(*command.split()).err
    assert [folder.ok("get", "table", "--env", "Dev", "--job", job).out for job in "ac"] == ["o\n", "s\n"]
    folder.write({"environments/Later.yaml": ""})
    assert folder.run("get", "table", "--env", "Later", "--job", "c").status == 1


@pytest.mark.parametrize(("export", "status"), [("false", 1), ("true", 0)])
def test_a_merge_may_not_change_an_export_of_the_environment_that_works(folder, export, status):
    host = "variables:\n  host: {export: %s, default: %s}\n"
    url = "  url: {default: {template: 'x://${host}'}}\n"
    files = {"schemas/a.yaml": host % (export, "aaa") + url, "schemas/b.yaml": host % (export, "bbb")}
    result = folder.write(ENVIRONMENTS | files).run("merge", "a", "--into", "b")
    assert (result.status, "export of the whole environment" in result.err) == (status, bool(status))


@pytest.mark.parametrize(("host", "warnings"), [("other", 1), ("same", 0)])
def test_a_new_name_clash_in_an_export_of_the_environment_is_a_warning(folder, host, warnings):
    schema = "variables: {host: {default: %s}}"
    folder.write(ENVIRONMENTS | {"schemas/db.yaml": schema % "same", "schemas/jobs/p.yaml": schema % host})
    assert folder.ok("move", "host", "--job", "p", "--to", "g").err.count("db.host and g.host") == warnings
    assert folder.run("export", "--env", "Dev").status == warnings


def test_one_jobs_old_error_does_not_excuse_anothers_new_one(folder):
    schema = "variables: {x: {distinct: true, default: 1}}"
    folder.write(ENVIRONMENTS | {"schemas/jobs/j.yaml": schema, "schemas/jobs/k.yaml": schema})
    folder.write({"environments/Prod/jobs/k.yaml": "x: 2"})

    def change(draft):
        draft.write("environments/Prod/jobs/k.yaml", b"x: 1")
        draft.write("schemas/jobs/j.yaml", schema.encode() + b"\nrules: []")
        return Renames()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Refusal) as refusal:
        patch.setattr("configsvc.commands.shared.refactoring.differences", lambda *_: [])
        refactor(Workspace(folder.root), change)
    assert {problem.variable for problem in refusal.value.problems} == {"job.x"}
    folder.ok("rename", "job", "j", "l")


def test_a_rename_finds_a_mentioned_folder_among_many(folder):
    files = {f"environments/E{n}.yaml": "" for n in range(3)} | {"schemas/jobs/j.yaml": "variables: {x: {default: 1}}"}
    files |= {f"environments/E{n}/jobs/j/i.yaml": "x: 2  # environments/E0/jobs/j/" for n in range(3)}
    folder.write(files | {"environments/E0/jobs/j.yaml": "x: {file: /environments/environments/E2/jobs/j/x.txt}"})
    assert "a file in environments/E2/jobs/j/," in folder.run("rename", "job", "j", "k").err
    folder.write({"environments/E0/jobs/j.yaml": "x: {file: environments/E2/jobs/jj/x.txt}"})
    assert "once runners use the new name" in folder.ok("rename", "job", "j", "k").err


@pytest.mark.parametrize(("files", "group"), [(GROUPS_DAYS, "b"), (OWN_DAYS, "g")])
def test_the_diff_considers_an_unchanged_job_that_shares_a_parameter(example, files, group):
    example.write(files).ok("push", "-m", "Start")
    (example.root / "schemas/a.yaml").unlink(missing_ok=True)
    shown = example.write({f"schemas/{group}.yaml": DAY, "schemas/jobs/p.yaml": f"uses: [{group}]\n"}).ok("diff").out
    assert "anything different" not in shown
    assert "1 job affected" in shown


@pytest.mark.parametrize("uses", ["  - b\n  - a  # why\n", "  - a  # why\n  - b\n"])
def test_the_comment_of_a_merged_use_stays_on_its_successor(folder, uses):
    files = {"schemas/a.yaml": "variables: {x: {default: 1}}", "schemas/b.yaml": "variables: {y: {default: 1}}"}
    folder.write(ENVIRONMENTS | files | {"schemas/jobs/j.yaml": f"uses:\n{uses}"}).ok("merge", "a", "--into", "b")
    assert folder.text("schemas/jobs/j.yaml") == "uses:\n  - b  # why\n"


def test_a_long_list_of_files_is_cut_except_in_a_dry_run(folder):
    jobs = {f"schemas/jobs/job{n}.yaml": "uses: [old]" for n in range(30)}
    folder.write(jobs | {"schemas/old.yaml": "variables: {x: {default: 1}}", "environments/Dev.yaml": ""})

    assert folder.ok("rename", "group", "old", "new", "--dry-run").both.count("job29.yaml") == 1
    assert folder.ok("rename", "group", "old", "new").both.splitlines()[20] == "And 11 more files."
