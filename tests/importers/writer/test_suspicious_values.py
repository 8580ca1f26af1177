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
