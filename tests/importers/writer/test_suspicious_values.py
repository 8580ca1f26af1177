"""A later import does not repeat the findings that someone has dealt with in the workspace."""

from configsvc.importers.source_model import FoundJob, FoundOverride
from tests.importers.writer.test_write import SECRET, bring, estate, group, value, variable


def codes(folder, found):
    return [problem.code for problem in bring(folder, found).suspicious]


def test_drift_that_was_removed_is_not_reported_again(folder):
    job, copy = FoundJob("j", default_environment="Dev"), FoundOverride("Dev", "g", "a", value("2"), "j")
    found = estate(group("g", variable("a", Dev="1")), job, overrides=[copy])
    assert codes(folder, found) == codes(folder, found) == ["drift"]

    folder.ok("unset", "g.a", "--env=Dev", "--job=j")

    assert codes(folder, found) == []


def test_borrowed_values_are_reported_until_the_password_is_replaced_too(folder):
    db = group("db", variable("host", Dev="h"), variable("pwd", Dev=SECRET), default_environment="Dev")
    found = estate(db, group("mail", variable("server", Dev="d", Prod="p")))
    bring(folder, found)

    folder.ok("set", "db.host=own", "--env=Prod")
    assert codes(folder, found) == ["borrowed-values"]
    folder.ok("set", "db.pwd={env: OWN}", "--env=Prod")
    assert codes(folder, found) == []


def test_borrowed_values_are_reported_until_the_environment_states_each(folder):
    values = variable("host", Dev="h"), variable("port", Dev="1"), variable("timeout", Dev="5")
    found = estate(group("db", *values, default_environment="Dev"), group("mail", variable("a", Dev="d", Prod="p")))
    bring(folder, found)

    folder.ok("set", "db.timeout=9", "--env=Prod")
    [problem] = bring(folder, found).suspicious
    assert (problem.code, problem.message) == ("borrowed-values", "The group db has Dev's host and port in Prod.")
    folder.write({"environments/Prod/db.yaml": "timeout: 9\nhost: own\nport: 1\n"})
    assert codes(folder, found) == []


def test_same_values_are_reported_after_an_unrelated_edit(folder):
    found = estate(group("db", variable("host", Dev="h", Prod="h"), variable("timeout", Dev="5", Prod="5")))
    bring(folder, found)

    folder.ok("set", "db.timeout=9", "--env=Prod")
    assert codes(folder, found) == ["same-values"]
    folder.ok("set", "db.host=own", "--env=Dev")
    assert codes(folder, found) == []


def test_drift_is_reported_when_only_the_source_has_changed(folder):
    def found(text):
        job, copy = FoundJob("j", default_environment="Dev"), FoundOverride("Dev", "g", "a", value(text), "j")
        return estate(group("g", variable("a", Dev="1")), job, overrides=[copy])

    assert codes(folder, found("2")) == codes(folder, found("3")) == ["drift"]
