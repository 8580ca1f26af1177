"""What a token for certain jobs or customers sees of rollouts, and what it may change."""

import pytest

from configsvc.model.access import Caller, Grant
from configsvc.model.problems import Problem, Refusal
from configsvc.store.local.project import Project
from configsvc.store.local.scoped_rollouts import scoped_rollout
from configsvc.store.local.visibility import visible_problems
from tests.support.workspaces import Folder, snapshot

SHARED, OTHERS = "environments/Prod/rollouts/move.yaml", "environments/Prod/rollouts/big_client.yaml"
OWN = "environments/Prod/rollouts/own.yaml"
PAST, FUTURE = "from: 2020-01-01T00:00Z", "from: 2099-01-01T00:00Z"
FILES = {
    "schemas/db.yaml": "variables: {host: {}, pool: {default: '1'}, mode: {default: slow}}",
    "schemas/jobs/load.yaml": "uses: [db]",
    "schemas/jobs/report.yaml": "uses: [db]",
    "environments/Prod/db.yaml": "host: old",
    "environments/Prod/customers/acme.yaml": "",
    "environments/Prod/customers/globex.yaml": "",
    "environments/Prod/customers/initech.yaml": "",
    SHARED: f"""
        description: First globex
        set:
          db.host: new  # As globex asked.
        stages:
          - {{{PAST}, customers: [globex]}}
          - {{{PAST}, customers: [initech, acme]}}
          - {{{FUTURE}}}
    """,
    OTHERS: f"set: {{db.pool: '77'}}\nstages: [{{{PAST}, customers: [globex]}}]\n",
    OWN: f"customer: acme\nset: {{db.mode: fast}}\nstages: [{{{PAST}}}]\n",
}
ACME = Grant(("editor",), customers=("acme",))


@pytest.mark.parametrize(
    ("rest", "scope", "seen"),
    [
        pytest.param("stages: [{from: x}]", {"jobs": ("a",)}, "whole", id="for-everyone"),
        pytest.param("stages: [{from: x, jobs: a}]", {"jobs": ("a",)}, "whole", id="one-name-without-a-list"),
        pytest.param("stages: {from: x, jobs: other}", {"jobs": ("a",)}, "hidden", id="one-stage-without-a-list"),
        pytest.param("job: other\nstages: [{from: x}]", {"jobs": ("a",)}, "hidden", id="another-jobs-override"),
        pytest.param("customer: other\nstages: [{from: x}]", {"customers": ("a",)}, "hidden", id="another-customers"),
        pytest.param("stages: [{from: x, customers: [c]}]", {"jobs": ("a",)}, "whole", id="customers-are-unlimited"),
        pytest.param(
            "stages: [{from: x, jobs: [other], customers: [c]}]", {"jobs": ("a",)}, "copy", id="either-matches"
        ),
        pytest.param("stages: [{from: x, jobs: [other]}, {from: y}]", {"jobs": ("a",)}, "copy", id="reaches-it-later"),
        pytest.param("stages: [&s {from: x, jobs: [other, a]}, {<<: *s}]", {"jobs": ("a",)}, "copy", id="merge-key"),
    ],
)
def test_a_scope_sees_a_rollout_that_can_reach_it_without_the_names_of_others(rest, scope, seen):
    grant, content = Grant((), **scope), f"set: {{g.x: '1'}}\n{rest}\n".encode()

    found = scoped_rollout(grant, OWN, content)

    assert ("hidden" if found is None else "whole" if found == content else "copy") == seen
    assert found is None or (b"other" not in found and b"g.x: '1'" in found)
    assert found is None or scoped_rollout(grant, OWN, found) == found


@pytest.fixture
def hosted(server):
    return server.project().publish(FILES)


def desk_of(hosted, root):
    return Folder(root), hosted.environ | {"CTX_TOKEN": hosted.new_token("editor", customers=["acme"])}


def test_a_partial_workspace_gives_the_right_values_and_names_no_other_customer(hosted, tmp_path):
    folder, env = desk_of(hosted, tmp_path / "acme")
    folder.ok("pull", env=env)

    exported = folder.ok("export", "--env=Prod", "--job=load", "--customer=acme", "--draft", "--format=json", env=env)

    assert exported.json == {"host": "new", "pool": "1", "mode": "fast"}
    assert not any(word in repr(folder.tree()) for word in ("globex", "initech", "big_client", "'77'"))
    folder.ok("validate", env=env)
    assert folder.ok("status", "--format=json", env=env).json["files"] == []


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        pytest.param(SHARED, "new", "newer", id="edit-the-copy"),
        pytest.param(SHARED, None, None, id="delete-the-copy"),
        pytest.param(OWN, "customer: acme", "customer: globex", id="give-its-own-to-another"),
        pytest.param(OWN, PAST, f"{PAST}, customers: [acme, globex]", id="add-another"),
        pytest.param(OWN, "customer: acme\n", "", id="widen-its-own-to-everyone"),
    ],
)
def test_a_narrow_token_cannot_change_a_rollout_of_others(hosted, tmp_path, path, old, new):
    folder, env = desk_of(hosted, tmp_path / "acme")
    folder.ok("pull", env=env)
    folder.write({path: folder.text(path).replace(old, new)}) if old else (folder.root / path).unlink()

    result = folder.run("push", "-m", "Change", env=env)

    assert "may not" in result.err
    assert hosted.direct.head().number == 1


def test_a_full_checkout_keeps_its_whole_rollouts_through_a_narrow_push_and_pull(hosted, tmp_path):
    folder, env = desk_of(hosted, tmp_path / "acme")
    folder.ok("pull", env=hosted.environ)
    whole = folder.text(SHARED)
    folder.write({OWN: FILES[OWN].replace("fast", "faster")})

    folder.ok("push", "-m", "Faster", env=env)
    folder.ok("pull", env=env)

    published = hosted.direct.open_revision().snapshot.contents
    assert b"faster" in published[OWN]
    assert published[SHARED].decode() == folder.text(SHARED) == whole
    assert folder.text(OTHERS) == FILES[OTHERS]


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(Problem("rule-broken", "pool is 77.", file=OTHERS), id="in-its-file"),
        pytest.param(Problem("rule-broken", "With the rollout big_client, pool is 77.", file=OWN), id="by-its-name"),
    ],
)
def test_a_problem_of_a_hidden_rollout_is_only_beyond_the_scope(problem):
    own = Problem("rule-broken", "With the rollout own, it is too fast.", file=OWN)

    assert visible_problems(Caller("t", ACME), [problem, own], snapshot(FILES)) == [own]
    with pytest.raises(Refusal, match="beyond its scope"):
        visible_problems(Caller("t", ACME), [problem], snapshot(FILES))


def test_a_narrow_push_shows_nothing_of_a_hidden_rollout_that_it_affects(hosted, tmp_path):
    hosted.publish({OTHERS: f"set: {{db.pool: '7777'}}\nstages: [{{{PAST}, jobs: [report]}}]"})
    folder, env = Folder(tmp_path / "load"), hosted.environ | {"CTX_TOKEN": hosted.new_token("editor", jobs=["load"])}
    folder.ok("pull", env=env)
    folder.write({"environments/Prod/jobs/load.yaml": "host: {template: 'x${pool}'}"})

    shown = folder.ok("diff", env=env).both + folder.ok("push", "-m", "Host", "--format=json", env=env).both
    shown += folder.ok("diff", "@2", "@3", env=env).both + folder.ok("log", env=env).both

    assert "x1" in shown
    assert not any(word in shown for word in ("x7777", "big_client"))


def test_the_progress_and_a_refused_resume_reveal_no_hidden_rollout(hosted, tmp_path):
    folder, env = desk_of(hosted, tmp_path / "acme")
    folder.ok("pull", env=env)
    project = Project(hosted.server.database, hosted.name, Caller("t", ACME))

    progress = repr(project.rollouts.progress("Prod", with_runs=True))
    listed = folder.ok("rollout", "list", "--env=Prod", env=env).both
    hidden, absent = (folder.run("rollout", "resume", n, "--env=Prod", env=env).err for n in ("big_client", "absent"))

    assert all("move" in text and "big_client" not in text and "globex" not in text for text in (progress, listed))
    assert hidden.replace("big_client", "absent") == absent


def test_a_conflict_with_a_rollout_that_names_others_does_not_name_them(hosted, tmp_path):
    folder, env = desk_of(hosted, tmp_path / "acme")
    folder.ok("pull", env=env)
    folder.write({OWN: FILES[OWN].replace("db.mode", "db.host")})

    result = folder.run("push", "-m", "Host", env=env)

    assert (result.status != 0, "globex" in result.both, hosted.direct.head().number) == (True, False, 1)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({SHARED: FILES[SHARED].replace("host: new", "host: newer")}, id="changed"),
        pytest.param({SHARED: f"set: {{db.host: new}}\nstages: [{{{PAST}, customers: [globex]}}]"}, id="now-hidden"),
        pytest.param({OWN: f"set: {{db.mode: fast}}\nstages: [{{{PAST}, customers: [acme, globex]}}]"}, id="widened"),
    ],
)
def test_a_narrow_pull_leaves_no_part_of_a_rollout_in_a_full_checkout(hosted, tmp_path, change):
    folder, env = desk_of(hosted, tmp_path / "acme")
    folder.ok("pull", env=hosted.environ)
    before = folder.tree()
    hosted.publish(change)

    assert "cannot see all of it" in folder.run("pull", env=env).err
    assert folder.tree() == before

    folder.write(change).ok("pull", env=env)
    assert all(folder.text(path) == hosted.direct.open_revision().snapshot.contents[path].decode() for path in change)
