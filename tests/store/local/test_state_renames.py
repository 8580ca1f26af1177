"""Registered renames move state when they are published. A model that knows who is who checks random histories."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from copy import deepcopy
from itertools import count, product

import pytest

from configsvc.db.backup import backup, restore
from configsvc.db.database import Database
from configsvc.model.access import Caller, Grant
from configsvc.model.problems import Refusal
from configsvc.model.revisions import Authorship
from configsvc.model.state import StateChange, StateOwner
from configsvc.model.state_renames import StateRename
from configsvc.store.local.project import Project
from tests.support.state import FILES, JOB, LOAD, current, save, success
from tests.support.workspaces import encoded

KINDS = "environment", "job", "customer", "variable"
BY = Authorship("etl", "Change")
TO_FILL = StateRename("job", "load", "fill")
FILL = LOAD._replace(job="fill")


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


@pytest.fixture
def project(database):
    project = Project(database, "default")
    project.push(0, encoded(FILES), BY)
    save(project.state, last_id=7)
    return project


def replace(project, old, new, text=JOB):
    return project.push(project.head().number, {old: None, new: text.encode()}, BY)


def test_run_that_started_before_the_rename_saves_the_same_state(project):
    project.renames.register([TO_FILL], "etl")
    replace(project, "schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")

    assert project.state.save(success(), [StateChange("last_id", 8, 1)], "etl") == []
    assert (current(project.state, FILL), current(project.state)) == ({"last_id": 8}, {})


def test_no_save_is_lost_while_renames_are_published(project):
    def count_up():
        for _ in range(40):
            (row,) = project.state.read(LOAD, 1)
            assert project.state.save(success(), [StateChange("last_id", row.value + 1, row.version)], "etl") == []

    with ThreadPoolExecutor() as pool:
        runs = pool.submit(count_up)
        for old, new in [("load", "fill"), ("fill", "load")] * 5:
            project.renames.register([StateRename("job", old, new)], "etl")
            replace(project, f"schemas/jobs/{old}.yaml", f"schemas/jobs/{new}.yaml")
        runs.result()

    assert current(project.state) == {"last_id": 47}


def test_old_state_under_the_new_name_is_set_aside(project):
    project.push(1, encoded({"schemas/jobs/fill.yaml": JOB}), BY)
    save(project.state, FILL, 2, last_id=99, cursor="old")
    assert [each.code for each in project.push(2, {"schemas/jobs/fill.yaml": None}, BY).warnings] == ["stranded-state"]
    project.renames.register([TO_FILL], "etl")
    replace(project, "schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")
    assert current(project.state, FILL) == {"last_id": 7}

    project.rollback("2", BY, None, None)
    assert (current(project.state), current(project.state, FILL)) == ({"last_id": 7}, {"last_id": 99, "cursor": "old"})


def test_each_rollback_adds_only_the_move_that_it_needs(project, database):
    project.renames.register([TO_FILL], "etl")
    replace(project, "schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")
    for target in "12121":
        project.rollback(target, BY, None, None)

    with database.requests("default").reading() as reader:
        assert len(reader.state_renames.find()) == 6
    assert current(project.state) == {"last_id": 7}


def test_rollback_of_one_environment_takes_a_customers_state_back(project):
    acme, path = LOAD._replace(customer="acme"), "environments/Production/customers/{}.yaml".format
    save(project.state, acme, last_id=3)
    project.renames.register([StateRename("customer", "acme", "apex", "Production")], "etl")
    replace(project, path("acme"), path("apex"), "")
    project.push(2, encoded({path("acme"): "", "environments/Test/customers/other.yaml": ""}), BY)
    save(project.state, acme, 3, last_id=50)

    project.rollback("1", BY, "Production", None)
    assert current(project.state, acme) == {"last_id": 3}


def test_registered_rename_survives_a_backup(project, database, tmp_path):
    project.renames.register([TO_FILL], "etl")
    backup(database, tmp_path / "backup")
    with closing(Database(f"sqlite:///{tmp_path}/restored.db")) as restored:
        restore(restored, tmp_path / "backup")
        replace(copy := Project(restored, "default"), "schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")

        assert current(copy.state, FILL) == {"last_id": 7}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("scope", "rename", "is_allowed"),
    [
        pytest.param({"jobs": ("fill",)}, TO_FILL, False, id="from-another-job"),
        pytest.param({"jobs": ("load", "fill")}, TO_FILL, True, id="both-jobs"),
        pytest.param({"environments": ("Test",)}, TO_FILL, False, id="job-in-every-environment"),
        pytest.param({"jobs": ("load",)}, StateRename("variable", "until", "to", "load"), True, id="own-variable"),
        pytest.param({"environments": ("Test",)}, StateRename("customer", "a", "b", "Test"), True, id="own-customer"),
        pytest.param(
            {"environments": ("Test",)}, StateRename("customer", "a", "b", "Live"), False, id="other-customer"
        ),
    ],
)
def test_scope_must_cover_all_the_state_that_would_move(project, database, scope, rename, is_allowed):
    editor = Project(database, "default", Caller("editor", Grant(("editor",), **scope)))
    with suppress(Refusal):
        editor.renames.register([rename], "")

    assert len(project.renames.names().registered) == is_allowed


@pytest.mark.parametrize("revision", [1, None], ids=["old-revision", "long-run-from-files"])
def test_token_for_a_reused_name_cannot_save_the_renamed_state(project, database, revision):
    project.renames.register([TO_FILL], "etl")
    replace(project, "schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")
    project.push(2, encoded({"schemas/jobs/load.yaml": JOB}), BY)
    runner = Project(database, "default", Caller("runner", Grant(("runner",), jobs=("load",))))

    with pytest.raises(Refusal, match="out of its scope"):
        runner.state.save(success(revision=revision)._replace(milliseconds=600_000), [StateChange("last_id", 8, 1)], "")
    assert current(project.state, FILL) == {"last_id": 7}


def test_only_an_admin_moves_protected_state_and_never_from_a_name_in_use(project, database):
    with pytest.raises(Refusal, match="no longer load"):
        project.renames.move(StateRename("job", "load", "plain"), "etl")
    project.renames.cancel(TO_FILL, "etl")
    replace(project, "schemas/jobs/load.yaml", "schemas/jobs/fill.yaml")
    project.changes.protect("Production", 1, "etl")
    with pytest.raises(Refusal, match="protected"):
        Project(database, "default", Caller("editor", Grant(("editor",)))).renames.move(TO_FILL, "")

    assert project.renames.move(TO_FILL, "etl") == 1
    assert current(project.state, FILL) == {"last_id": 7}


class Model:
    """Gives each environment, job, customer and variable a number that never changes, and keeps state by those."""

    def __init__(self, project, seed):
        self.project, self.chance, self.numbers = project, random.Random(seed), count()
        self.files = {kind: {next(self.numbers): "a"} for kind in KINDS}
        self.revisions, self.values, self.last_names = [], {}, {}
        self.publish()

    @staticmethod
    def documents(names):
        declared = "".join(f"  {name}: {{type: int, state: true, default: 0}}\n" for name in names["variable"].values())
        found = {f"schemas/jobs/{job}.yaml": f"variables:\n{declared}" for job in names["job"].values()}
        for environment in names["environment"].values():
            found[f"environments/{environment}.yaml"] = ""
            found |= {f"environments/{environment}/customers/{name}.yaml": "" for name in names["customer"].values()}
        return encoded(found | {"environments/z.yaml": f"description: Revision {names['number']}\n"})

    def free_name(self, kind, taken=()):
        free = sorted({*"abcde"} - {*self.files[kind].values(), *taken})
        return free and self.chance.choice(free)

    def rename(self):
        kind = self.chance.choice(KINDS)
        if new := self.free_name(kind):
            number, old = self.chance.choice([*self.files[kind].items()])
            places = self.files.get({"customer": "environment", "variable": "job"}.get(kind), {0: ""}).values()
            with suppress(Refusal):
                self.project.renames.register([StateRename(kind, old, new, place) for place in places], "etl")
                self.files[kind][number] = new

    def add(self):
        """Publish a newcomer. It avoids the names that a rollback removed, whose state it would rightly get."""
        self.abandon()
        kind = self.chance.choice(KINDS)
        removed = [name for (of, n), name in self.last_names.items() if of == kind and n not in self.files[kind]]
        if len(self.files[kind]) < 2 and (name := self.free_name(kind, removed)):
            self.files[kind][next(self.numbers)] = name
            self.publish()

    def abandon(self):
        self.files = deepcopy(self.revisions[-1])

    def publish(self):
        self.files["number"] = len(self.revisions) + 1
        before = self.documents(self.revisions[-1]) if self.revisions else {}
        try:
            self.project.push(len(self.revisions), dict.fromkeys(before) | self.documents(self.files), BY)
        except Refusal as refusal:
            if refusal.problems[0].code != "unclear-rename":
                raise
            self.abandon()
        else:
            self.published()

    def roll_back(self):
        target = self.chance.randrange(len(self.revisions))
        if self.revisions[target] != self.revisions[-1]:
            self.project.rollback(str(target + 1), BY, None, None)
            self.files = deepcopy(self.revisions[target])
            self.published()

    def published(self):
        self.revisions.append(deepcopy(self.files))
        self.last_names |= {(kind, number): name for kind in KINDS for number, name in self.files[kind].items()}

    def run_all(self, revision):
        """Check every variable of a revision, and give some of them new values."""
        names = self.revisions[revision - 1]
        for chosen in product(*(names[kind].items() for kind in KINDS[:3])):
            numbers, (environment, job, customer) = zip(*chosen, strict=True)
            owner = StateOwner(environment, job, None, customer)
            found = {row.name: row.value for row in self.project.state.read(owner, revision)}
            for number, name in names["variable"].items():
                assert found.get(name) == self.values.get((numbers, number))
                if self.chance.random() < 0.4:
                    self.values[numbers, number] = value = next(self.numbers)
                    save(self.project.state, owner, revision, **{name: value})


@pytest.mark.parametrize("seed", [0, 3, 27, 36, 37, 65])
def test_state_stays_with_its_owner_in_any_history(tmp_path, seed):
    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        model = Model(Project(database, "default"), seed)
        steps = [model.rename] * 5 + [model.publish] * 2 + [model.add, model.abandon, model.roll_back]
        for _ in range(50):
            (step := model.chance.choice(steps))()
            if step not in (model.rename, model.abandon):
                model.run_all(len(model.revisions))
                model.run_all(model.chance.randint(1, len(model.revisions)))

        assert model.values
