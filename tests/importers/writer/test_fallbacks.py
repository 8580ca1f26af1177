"""An import states each fact once, and every job still gets what the source gives it."""

import random
from itertools import count

import pytest

from configsvc.importers.source_model import Found, FoundGroup, FoundJob, FoundOverride, FoundVariable
from tests.importers.writer.test_repeated_import import edit
from tests.importers.writer.test_write import SECRET, bring, documents, estate, given, group, value, variable
from tests.support import workspaces

ENVIRONMENTS = ["Default", "Dev", "Test", "QA", "Prod"]


class Project:
    """A generated Talend project: each job has a copy of what it uses, and most lack some environments."""

    def __init__(self, seed):
        self.dice, self.found, self.salts = random.Random(seed), Found(), count()
        self.clear = {}
        """The password behind each ciphertext."""
        for number in range(3):
            contexts = self.contexts()
            names = [f"{stem}{number}" for stem in ("host", "size", "url", "pwd", "key")]
            self.found.groups[f"g{number}"] = FoundGroup(f"g{number}", self.variables(names, contexts), "", contexts[0])
        for number in range(5):
            self.add_job(f"j{number}")

    def contexts(self):
        return self.dice.sample(ENVIRONMENTS, self.dice.choice([1, 1, 2, 3]))

    def variables(self, names, contexts):
        return {name: FoundVariable(name, "string", values={c: self.value(name) for c in contexts}) for name in names}

    def value(self, name):
        number = self.dice.randrange(3)
        if name.startswith("key"):
            return self.encrypted(f"{SECRET}-e{number}")
        texts = {
            "hos": ["a", "b", "c"],
            "siz": ["1", "1", None],
            "url": ["ftp://h", f"ftp://u:{SECRET}0@h", f"ftp://u:{SECRET}1@h"],
            "pwd": [f"{SECRET}0", f"{SECRET}1", ""],
        }
        return value(texts[name[:3]][number])

    def encrypted(self, password):
        """Studio encrypts with a new salt at each save."""
        self.clear[digest := f"c{next(self.salts)}"] = password
        return value(None, is_needed=True, digest=digest)

    def add_job(self, name):
        dice, contexts = self.dice, self.contexts()
        own = self.variables(dice.sample(["host", "size", "url", "pwd", "key"], dice.randrange(3)), contexts)
        job = self.found.jobs[name] = FoundJob(name, own, {}, "", contexts[0])
        for used in dice.sample(list(self.found.groups.values()), 2):
            job.uses[used.name] = dice.sample(list(used.variables), dice.choice([2, 5]))
            for key in job.uses[used.name]:
                values = used.variables[key].values
                for context in contexts:
                    copy = values.get(context, values[used.default_environment])
                    if dice.random() < 0.15:
                        copy = self.encrypted(self.clear[copy.digest]) if copy.is_needed else self.value(key)
                    self.found.overrides.append(FoundOverride(context, used.name, key, copy, name))

    def change(self):
        """Edit some values, give a group and a job another environment, and add a job."""
        dice, found = self.dice, self.found
        for owner in [*found.groups.values(), *found.jobs.values()]:
            for own in owner.variables.values():
                for context in own.values:
                    if dice.random() < 0.15 and not own.name.startswith("key"):
                        own.values[context] = self.value(own.name)
        found.overrides = [
            FoundOverride(o.environment, o.group, o.name, self.value(o.name), o.job)
            if dice.random() < 0.1 and not o.value.is_needed
            else o
            for o in found.overrides
        ]
        context = dice.choice([*ENVIRONMENTS, "UAT"])
        job = dice.choice(list(found.jobs.values()))
        for own in [*dice.choice(list(found.groups.values())).variables.values(), *job.variables.values()]:
            if context not in own.values:
                first = next(iter(own.values.values()))
                own.values[context] = first if first.is_needed else self.value(own.name)
        copies = [o for o in found.overrides if o.job == job.name]
        if all(o.environment != context for o in copies):
            for o in (o for o in copies if o.environment == job.default_environment):
                shared = found.groups[o.group]
                values = shared.variables[o.name].values
                copy = values.get(context, values[shared.default_environment])
                found.overrides.append(FoundOverride(context, o.group, o.name, copy, o.job))
        self.add_job(f"j{len(found.jobs)}")

    def gives(self, job, environment):
        copies = [o for o in self.found.overrides if o.job == job.name]
        context = environment if any(o.environment == environment for o in copies) else job.default_environment
        values = {name: own.values[context] for name, own in job.variables.items()}
        return values | {o.name: o.value for o in copies if o.environment == context}

    def check(self, folder, report):
        """Compare every job in every environment. No reference may stand for two encrypted passwords."""
        files, behind = documents(folder), {}
        assert [problem for problem in workspaces.problems(files) if not problem.warning] == []
        assert SECRET not in str(folder.tree())
        environ = {s.reference.target: s.value.reveal() if s.value else s.reference.target for s in report.secrets}
        for job in self.found.jobs.values():
            for environment in report.environments:
                got, expected = (
                    workspaces.values(files, environment, environ=environ, job=job.name),
                    self.gives(job, environment),
                )
                assert got.keys() == expected.keys()
                for name, found in expected.items():
                    if found.is_needed:
                        assert behind.setdefault(got[name], self.clear[found.digest]) == self.clear[found.digest]
                    else:
                        assert got[name] == found.text.reveal(), (job.name, environment, name)

    def size(self):
        """Count the contexts, and the passwords that can be told apart."""
        owners = [*self.found.groups.values(), *self.found.jobs.values()]
        contexts = {(o.name, context) for o in owners for own in o.variables.values() for context in own.values}
        return len(contexts | {(o.job, o.environment) for o in self.found.overrides}), len(self.clear) + 2


@pytest.mark.parametrize("seed", [*range(12), 102])
def test_a_project_is_imported_compactly_and_again_after_each_change(folder, seed):
    project = Project(seed)
    report = bring(folder, project.found)

    project.check(folder, report)
    contexts, passwords = project.size()
    assert len(documents(folder)) <= 2 * contexts
    assert len(report.secrets) <= 2 * passwords
    for _ in range(2):
        tree = folder.tree()
        assert (bring(folder, project.found, overwrite=True).replaced, folder.tree()) == ([], tree)
        project.change()
        if seed % 2:
            bring(folder, project.found)
        project.check(folder, bring(folder, project.found, overwrite=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_project_is_valid_with_its_passwords_in_vault(folder, seed):
    found = Project(seed).found
    if seed % 2:
        bring(folder, found)

    assert bring(folder, found, vault_prefix="secret/etl").kept == []
    assert "env:" not in str(documents(folder))
    folder.ok("validate")


def source(host="dev-db", port="5432"):
    """The job j has only Dev, and the group db lacks Test and QA."""
    db = group(
        "db",
        variable("host", Dev=host, Prod="prod-db"),
        variable("port", Dev=port, Prod=port),
        variable("password", Dev=SECRET, Prod=f"{SECRET}p"),
        default_environment="Dev",
    )
    mail = group("mail", variable("server", Dev="d", Test="t", QA="q", Prod="p"), default_environment="Dev")
    copies = [FoundOverride("Dev", "db", name, own.values["Dev"], "j") for name, own in db.variables.items()]
    return estate(db, mail, FoundJob("j", {}, {"db": list(db.variables)}, "", "Dev"), overrides=copies)


def test_an_environment_that_a_group_or_job_never_had_costs_it_no_file(folder):
    report = bring(folder, source())

    assert sorted(path for path in documents(folder) if path.count("/") > 1 and "mail" not in path) == [
        "environments/Prod/db.yaml",
        "schemas/jobs/j.yaml",
    ]
    assert folder.text("schemas/db.yaml") == (
        "variables:\n"
        "  host: {type: string, per_environment: true}\n"
        "  port: {type: port, default: 5432}\n"
        "  password: {type: string, secret: true}\n"
        "fallback:\n"
        "  from: Dev\n"
        "  except: [Prod]\n"
        "  values:\n"
        "    host: dev-db\n"
        "    password: {env: DEV_DB_PASSWORD}\n"
    )
    assert [secret.reference.target for secret in report.secrets] == ["DEV_DB_PASSWORD", "PROD_DB_PASSWORD"]
    assert given(folder, report, "Prod", job="j") == {"host": "dev-db", "port": "5432", "password": SECRET}
    assert [(p.environment, p.context) for p in report.suspicious if p.code == "borrowed-values"] == [("Prod", "job j")]


def test_a_job_follows_its_group_where_it_has_the_same_values(folder):
    report = bring(folder, source())

    folder.ok("set", "db.host=moved", "--env", "Dev")

    assert given(folder, report, "Dev", job="j")["host"] == "moved"


def missing(folder, environment):
    return sorted({p.variable for p in workspaces.problems(documents(folder), environment) if not p.warning})


def test_a_later_environment_must_give_its_secrets_and_what_differs(folder):
    bring(folder, source())

    folder.ok("env", "add", "Staging")

    assert missing(folder, "Staging") == ["db.host", "db.password", "mail.server"]


def test_a_value_that_only_one_environment_states_makes_no_default(folder):
    db = group("db", variable("host", Dev="dev-db"), default_environment="Dev")
    report = bring(folder, estate(db, group("mail", variable("server", Dev="d", Prod="p"))))

    folder.ok("env", "add", "Later")

    assert given(folder, report, "Prod")["host"] == "dev-db"
    assert missing(folder, "Later") == ["db.host", "mail.server"]


def test_one_environment_at_a_time_makes_no_default(folder):
    for environment in ("Dev", "Test"):
        bring(folder, estate(group("g", variable("host", **{environment: "same"}))))

    folder.ok("env", "add", "Prod")

    assert missing(folder, "Prod") == ["g.host"]


def test_a_default_becomes_values_when_an_environment_turns_out_to_differ(folder):
    bring(folder, estate(group("g", variable("size", Dev="1", Test="1"), variable("gone", Dev="x", Test="x"))))

    report = bring(folder, estate(group("g", variable("size", Prod="large"))))

    assert [given(folder, report, name) for name in ("Test", "Prod")] == [{"size": "1", "gone": "x"}, {"size": "large"}]
    folder.ok("env", "add", "Staging")
    assert missing(folder, "Staging") == ["g.size"]


@pytest.mark.parametrize("changed", [{"host": "new-db"}, {"port": "6000"}], ids=["fallback", "default"])
def test_a_value_that_changed_in_the_source_is_replaced_where_it_is_written(folder, tmp_path, changed):
    bring(folder, source())
    tree, fresh = folder.tree(), workspaces.Folder(tmp_path / "fresh")
    bring(fresh, source(**changed))

    assert "schemas/db.yaml" in {problem.file for problem in bring(folder, source(**changed)).kept}
    assert folder.tree() == tree
    bring(folder, source(**changed), overwrite=True)
    assert folder.tree() == fresh.tree()


def test_replacing_an_edit_in_one_environment_leaves_the_fallback(folder):
    bring(folder, source())
    schema = folder.text("schemas/db.yaml")
    folder.ok("set", "db.host=mine", "--env", "Test")

    report = bring(folder, source(), overwrite=True)

    assert folder.text("schemas/db.yaml") == schema
    assert given(folder, report, "Test", groups=("db",))["host"] == "dev-db"


def test_a_file_for_one_environment_changes_no_other(folder):
    first = bring(folder, source())

    report = bring(
        folder,
        estate(group("db", variable("host", Dev="mine"), variable("port", Dev="1"), variable("password", Test="x1y2"))),
        overwrite=True,
    )

    report.secrets += first.secrets
    contexts = [list(given(folder, report, name, groups=("db",)).values()) for name in ("Dev", "Test", "QA")]
    assert contexts == [["mine", SECRET, "1"], ["dev-db", "x1y2", "5432"], ["dev-db", SECRET, "5432"]]


def test_an_environment_that_starts_to_take_fallbacks_gets_no_others(folder):
    job = FoundJob("j", {}, {"g": ["a"]}, "", "Dev")
    shared = group("g", variable("a", Dev="d", Test="t"))
    bring(folder, estate(shared, job, overrides=[FoundOverride("Dev", "g", "a", value("d"), "j")]))
    folder.write({"environments/QA.yaml": "", "environments/QA/g.yaml": "a: q\n"})

    other = group("h", variable("b", Dev="1", Test="2"), default_environment="Dev")
    report = bring(folder, estate(other, group("i", variable("c", QA="3"))))

    assert "fallbacks: true" in folder.text("environments/QA.yaml")
    assert [given(folder, report, name, job="j") for name in ("Test", "QA")] == [{"a": "d"}, {"a": "q"}]


def test_fallbacks_stay_off_where_someone_turned_them_off(folder):
    bring(folder, found := source())
    edit(folder, {"environments/Prod.yaml": ("fallbacks: true\n", "")})
    found.groups["ftp"] = group("ftp", variable("ftp_password", Dev=SECRET), default_environment="Dev")

    report = bring(folder, found)

    assert folder.text("environments/Prod.yaml") == ""
    assert given(folder, report, "Prod", job="j")["host"] == "prod-db"
    assert given(folder, report, "Prod", groups=("ftp",)) == {"ftp_password": SECRET}


@pytest.mark.parametrize("seed", range(30, 34))
def test_a_tidied_workspace_can_be_imported_into_again(folder, seed):
    project = Project(seed)
    bring(folder, project.found)
    folder.ok("tidy", "--apply")
    tidied = documents(folder)

    report = bring(folder, project.found)

    assert report.kept == []
    assert documents(folder) | {"imported.json": b""} == tidied | {"imported.json": b""}
    project.change()
    project.check(folder, bring(folder, project.found, overwrite=True))
