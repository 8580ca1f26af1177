"""`seal_to` and `{sealed: ...}` in the files, and in the commands that edit them."""

import pytest

from configsvc.model.problems import errors
from configsvc.model.sealed import MAX_KEYS, key_id, key_ids
from configsvc.providers.sealed import generate_key
from configsvc.resolve.validate import validate
from tests.support.sealed import FIRST, PASSWORD, PROD, PROD_DB, SECOND, holding, prod, seal_to, sealed, sealed_project
from tests.support.workspaces import codes, problems, refused, snapshot, values

FILES = sealed_project(FIRST)
VALUE = sealed(PASSWORD, FIRST)
TYPO = FIRST.public[:-1] + ("q" if FIRST.public[-1] != "q" else "p")


@pytest.mark.parametrize(
    "text",
    [FIRST.public, f"[{FIRST.public.upper()}]", f"\n  - {FIRST.public}  # The runners"],
    ids=["one", "upper-case", "block"],
)
def test_seal_to_is_one_key_or_a_list(text):
    found = values(FILES | {PROD: f"seal_to: {text}\n"}, "Prod", environ=holding(FIRST))

    assert found["password"] == PASSWORD


@pytest.mark.parametrize(
    ("text", "code"),
    [
        pytest.param(FIRST.private, "private-key", id="private-key"),
        pytest.param(FIRST.private.lower(), "private-key", id="private-key-in-lower-case"),
        pytest.param(f"[{FIRST.public}, {FIRST.public}]", "duplicate-key", id="twice"),
        pytest.param(TYPO, "bad-public-key", id="typo"),
        pytest.param(f"{FIRST.public} {SECOND.public}", "bad-public-key", id="no-comma"),
        pytest.param("ssh-ed25519 AAAAC3Nza", "bad-public-key", id="ssh"),
        pytest.param(f"[{{ann: {FIRST.public}}}]", "bad-public-key", id="mapping"),
        pytest.param(f"[{', '.join(generate_key().public for _ in range(MAX_KEYS + 1))}]", "bad-schema", id="too-many"),
    ],
)
def test_a_bad_seal_to_is_the_only_error(text, code):
    found = problems(FILES | {PROD: f"seal_to: {text}\n"})

    assert [(p.code, p.file, p.line) for p in found] == [(code, PROD, 1)]
    assert FIRST.private[16:40] not in repr(found).upper()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("line", ["# KEY", "host: KEY", "host: {literal: KEY}", "host: {env: KEY}", "KEY: x"])
@pytest.mark.parametrize("key", [SECOND.private, SECOND.private.lower()], ids=["upper", "lower"])
def test_a_private_key_is_refused_anywhere_in_a_draft(line, encoding, key):
    host = "" if line.startswith("host") else "host: a"
    found = problems(FILES | {PROD_DB: f"password: {VALUE}\n{line.replace('KEY', key)}\n{host}".encode(encoding)})

    assert [(p.code, p.line, p.warning) for p in found] == [("private-key", 2, False)]
    assert key[16:40] not in repr(found)


def test_a_published_revision_with_a_private_key_stays_valid():
    files = FILES | {PROD_DB: f"password: {VALUE}\nhost: {SECOND.private}\n"}

    assert errors(validate(snapshot(files), strict=False)) == []


@pytest.mark.parametrize(
    "value", ["{sealed: hunter2}", "{sealed: hunter2, version: 1}", "{sealed: [hunter2]}", "hunter2"]
)
def test_a_password_in_clear_text_is_refused_and_not_quoted(value):
    found = problems(FILES | {PROD_DB: f"host: a\npassword: {value}\n"})

    assert len(errors(found)) == 1
    assert "hunter2" not in repr(found)


def test_the_hint_for_a_clear_password_leads_to_sealing():
    assert "`ctx secret set" in problems(FILES | {PROD_DB: "host: a\npassword: hunter2\n"})[0].hint


@pytest.mark.parametrize(
    ("keys", "sealed_to", "words"),
    [
        pytest.param([FIRST, SECOND], [FIRST], f"{SECOND.public[:12]} cannot open it", id="added"),
        pytest.param([FIRST], [FIRST, SECOND], f"{SECOND.public[:12]} can open it too", id="removed"),
        pytest.param([SECOND], [FIRST], "No key in the `seal_to` of Prod opens this", id="copied"),
        pytest.param([], [FIRST], "Prod has no `seal_to`", id="none"),
    ],
)
def test_a_value_sealed_to_another_list_is_an_error_only_in_a_draft(keys, sealed_to, words):
    files = sealed_project(*sealed_to) | {PROD: seal_to(*keys)}
    [problem] = problems(files)

    assert (problem.code, problem.file, problem.line, problem.warning) == ("sealed-to-other-keys", PROD_DB, 2, False)
    assert words in problem.message
    assert codes(refused(files, "Prod", environ=holding(FIRST))) == [problem.code]
    assert validate(snapshot(files), strict=False) == [problem._replace(warning=True)]


def test_an_edit_of_seal_to_alone_checks_the_parsed_values_again():
    before = snapshot(FILES)
    assert validate(before) == []

    after = before.edited({PROD: seal_to(FIRST, SECOND).encode()})
    assert codes(validate(after)) == ["sealed-to-other-keys"]
    assert validate(after.edited({PROD: seal_to(FIRST).encode()})) == []


@pytest.mark.parametrize("options", ["secret: true", "secret: true, per_environment: false", "secret: false"])
def test_neither_a_sealed_value_nor_seal_to_is_inherited(options):
    files = FILES | {
        "schemas/db.yaml": f"variables:\n  host: {{}}\n  password: {{{options}}}\n",
        "environments/Child.yaml": "extends: Prod",
    }

    assert codes(refused(files, "Child", environ=holding(FIRST))) == ["missing-value"]
    assert codes(problems(files | {"environments/Child/db.yaml": f"password: {sealed('x', FIRST)}"})) == [
        "sealed-to-other-keys"
    ]


@pytest.mark.parametrize(
    "schema",
    ["password: {secret: true, default: VALUE}", "password: {secret: true}\nfallback: {values: {password: VALUE}}"],
)
def test_it_cannot_be_a_default_or_a_fallback(schema):
    [problem] = problems(FILES | {"schemas/db.yaml": f"variables:\n  host: {{}}\n  {schema.replace('VALUE', VALUE)}"})

    assert "belongs to one environment" in problem.message


def test_a_copy_in_an_environment_with_the_same_keys_is_a_shared_secret():
    copy = {path.replace("Prod", "Test"): text for path, text in FILES.items()}

    assert codes(errors(problems(FILES | copy))) == ["shared-secret"] * 2


def test_a_copy_with_other_ids_is_a_shared_secret_too():
    forged = FILES[PROD_DB].replace(key_id(FIRST.public), ".".join(key_ids([FIRST.public, SECOND.public])))
    copy = {"environments/Dev.yaml": seal_to(FIRST, SECOND), "environments/Dev/db.yaml": forged}

    assert codes(errors(problems(FILES | copy))) == ["shared-secret"] * 2
    assert "`ctx secret set`" in errors(problems(FILES | copy))[0].hint
    assert codes(refused(FILES | copy, "Dev", environ=holding(FIRST))) == ["shared-secret"]


def test_a_key_that_two_environments_list_is_a_warning():
    files = FILES | {path.replace("Prod", "Test"): text for path, text in prod(SECOND, FIRST).items()}
    [problem] = problems(files, "Test")

    assert (problem.code, problem.file, problem.warning) == ("shared-key", "environments/Test.yaml", True)
    assert f"Prod also lists {FIRST.public[:12]}," in problem.message
    assert codes(problems(files)) == ["shared-key"] * 2


def test_tidy_leaves_sealed_values_in_their_environments(folder):
    names = [f"v{number}" for number in range(9)]
    declared = "".join(f"  {name}: {{per_environment: true}}\n" for name in names)
    options = "{secret: true, distinct: false, per_environment: false}"
    folder.write({"schemas/db.yaml": f"variables:\n{declared}  password: {options}\n"})
    for name in "ABC":
        lines = "".join(f"{variable}: same\n" for variable in names)
        folder.write(
            {f"environments/{name}.yaml": seal_to(FIRST), f"environments/{name}/db.yaml": f"{lines}password: {VALUE}\n"}
        )

    folder.ok("tidy", "--apply")

    assert "same" in folder.text("schemas/db.yaml")
    assert [folder.text(f"environments/{name}/db.yaml") for name in "ABC"] == [f"password: {VALUE}\n"] * 3


def test_it_still_opens_after_renames_and_moves(folder):
    folder.write(FILES | {"schemas/logins.yaml": "variables: {user: {default: etl}}"})

    folder.ok("rename", "variable", "db.password", "pw")
    folder.ok("move", "db.pw", "--to=logins")
    folder.ok("env", "rename", "Prod", "Live")

    assert folder.ok("get", "logins.pw", "--env=Live", "--reveal", env=holding(FIRST)).out == f"{PASSWORD}\n"


def test_promote_copies_neither_a_sealed_value_nor_seal_to(folder):
    test = {path.replace("Prod", "Test"): text.replace("prod", "test") for path, text in prod(SECOND).items()}
    folder.write(FILES | test | {"schemas/db.yaml": "variables: {host: {}, password: {secret: false}}"})

    folder.ok("promote", "Test", "Prod", "db")

    assert folder.text(PROD) == FILES[PROD]
    assert folder.text(PROD_DB) == FILES[PROD_DB].replace("host: prod", "host: test")


def test_set_refuses_a_value_that_is_sealed_to_other_keys(folder):
    folder.write(FILES)

    assert "No key in the `seal_to`" in folder.run("set", f"db.password={sealed('x', SECOND)}", "--env=Prod").err
    assert folder.text(PROD_DB) == FILES[PROD_DB]
