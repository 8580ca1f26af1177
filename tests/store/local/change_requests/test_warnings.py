"""The warnings about tokens, allowances and earlier requests that the pusher and the reviewer get."""

from configsvc.model.access import Grant
from tests.store.local.change_requests.estate import DEV, PROD, renamed
from tests.support.workspaces import encoded


def said(problems, code):
    return [problem.message for problem in problems if problem.code == code]


def test_a_rename_names_the_tokens_and_allowances_that_it_strands(office):
    admin = office.direct.admin
    for name, environment in ("a", "Production"), ("b", "Production"), ("old", "Production"), ("dev", "Development"):
        admin.create_token(name, Grant(("runner",), (environment,)), None, "setup")
    admin.revoke_token("old", "setup")
    admin.allow("Production", ["env:A"], "setup")
    files = renamed("Live")

    preview = office.direct.preview(1, files | encoded({path: text for path, text in files.items() if text}))
    pushed = office.push("ann", files)
    shown = office.store("bob").changes.get(pushed.request.id)

    for problems in preview.warnings, pushed.warnings, shown.problems:
        [message] = said(problems, "stranded-runners")
        assert "Production" in message
        assert "2 live tokens and 1 allowance." in message
    assert "1 live token and 0" in said(office.push("ann", {DEV: None}).warnings, "stranded-runners")[0]


def test_a_rejected_change_that_comes_along_again_is_named(office):
    ann, ben = office.desk("ann"), office.desk("ben")
    ann.ok("pull")
    ann.write({PROD: "pool: 11\n"}).run("push", "-m", "More")
    rejection = ben.ok("change", "reject", "1", "-m", "no")

    pushed = ann.write({PROD: "pool: 11\nport: 1\n"}).run("push", "-m", "A port")

    assert rejection.out == 'Change request 1 was rejected by ben. Reason: "no"\n'
    for result in pushed, ben.ok("change", "show", "2"):
        assert f"request 1, which ben rejected: db.pool in {PROD}." in " ".join(result.err.split())
    assert not said(office.push("ann", {PROD: "pool: 12\n"}).warnings, "rejected-before")
    assert not said(office.push("cy", {PROD: "pool: 11\n"}).warnings, "rejected-before")
