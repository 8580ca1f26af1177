"""What a reference to a cloud store may name, what an allowance opens, and which spellings are one secret."""

import re

import pytest

from configsvc.model.definitions import Reference
from configsvc.model.kinds import kind_named
from configsvc.model.problems import BadValue
from configsvc.store.local.allowances import is_allowed
from tests.support.workspaces import codes, one_group, problems

SECRET = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:"
PARAMETER = "arn:aws:ssm:eu-west-1:111122223333:parameter"


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("aws", "hr"),
        ("aws", "/prod/hr_db+x=y.z@a-b#pass word"),
        ("aws", "rds!db-0a1b#password"),
        ("aws", f"{SECRET}prod/hr-AbCdEf#password"),
        ("aws", "arn:aws-us-gov:secretsmanager:us-gov-west-1:111122223333:secret:hr"),
        ("ssm", "hr_password"),
        ("ssm", "/prod/hr.db#password"),
        ("ssm", "/aws/service/global-infrastructure/regions/eu-west-1"),
        ("ssm", f"{PARAMETER}/prod/hr"),
    ],
)
def test_a_name_or_an_arn_is_accepted(kind, target):
    assert problems(one_group("a: {}", f'a: {{{kind}: "{target}"}}')) == []


@pytest.mark.parametrize(
    ("kind", "target", "hint"),
    [
        ("aws", "https://example.com/hr", "NAME#KEY"),
        ("aws", "prod/hr#", "NAME#KEY"),
        ("aws", f"{PARAMETER}/prod/hr", "NAME#KEY"),
        ("aws", SECRET.replace("eu-west-1", "s3-eu-west-1") + "hr", "NAME#KEY"),
        ("aws", SECRET.replace("eu-west-1", "example.com/eu-west-1") + "hr", "NAME#KEY"),
        ("ssm", "prod/hr", "/PATH"),
        ("ssm", "/prod/hr/", "/PATH"),
        ("ssm", "/test/../prod/hr", "/PATH"),
        ("ssm", "/a" * 16, "/PATH"),
        ("ssm", "/prod/hr:3", "version:"),
        ("ssm", f"{PARAMETER}/prod/hr:approved", "version:"),
        ("ssm", "/aws/reference/secretsmanager/prod/hr", "{aws: NAME}"),
        ("ssm", "/AWS/Reference/secretsmanager/prod/hr#password", "{aws: NAME}"),
        ("ssm", f"{PARAMETER}/aws/reference/secretsmanager/prod/hr", "{aws: NAME}"),
        ("ssm", f"/aws/reference/secretsmanager/{PARAMETER}/hr", "/PATH"),
        ("ssm", "//aws/reference/secretsmanager/prod/hr", "/PATH"),
        ("ssm", "prod/db", "starts with a slash"),
        ("ssm", f"{SECRET}hr", "{aws: ARN}"),
        ("aws", f"{PARAMETER}/hr", "{ssm: ARN}"),
        ("aws", f"{SECRET}hr-AbCdEf:password::", "after a #, not after a colon"),
        ("aws", "prod/${run.environment}", "not expanded"),
        ("aws", "prod/hr #password", "no space"),
        ("azure", "acme/hr_db", "no underscores"),
        ("azure", "https://acme.vault.azure.test/secrets/hr", "not the URL"),
        ("gcp", "projects/acme-prod/secrets/hr/versions/1", "Leave out the projects/"),
        ("gcp", "acme-prod/hr@1", "`version`"),
    ],
)
def test_anything_else_is_refused_without_being_quoted(kind, target, hint):
    with pytest.raises(BadValue) as caught:
        kind_named(kind).check(target)

    assert hint in caught.value.problem.hint
    assert target not in caught.value.problem.message


@pytest.mark.parametrize("version", ["0", "1a", "a:b"])
def test_a_parameters_version_is_a_number_or_a_label(version):
    assert codes(problems(one_group("a: {}", f'a: {{ssm: /hr, version: "{version}"}}'))) == ["bad-value"]


@pytest.mark.parametrize(
    ("reference", "pattern", "allowed"),
    [
        (("aws", "prod/hr#password"), "aws:prod/*", True),
        (("aws", f"{SECRET}prod/hr-AbCdEf"), "aws:prod/*", False),
        (("aws", f"{SECRET}prod/hr-AbCdEf"), f"aws:{SECRET}prod/*", True),
        (("aws", "prod/hr"), "ssm:*", False),
        (("ssm", "/prod/hr"), "ssm:/prod/*", True),
        (("ssm", "/test/hr#/prod/"), "ssm:*/prod/*", False),
    ],
)
def test_an_allowance_matches_the_name_as_written(reference, pattern, allowed):
    assert is_allowed(Reference(*reference), [pattern], {}) is allowed


@pytest.mark.parametrize(
    ("kind", "one", "other", "shared"),
    [
        pytest.param("aws", "hr#pw", f"{SECRET}hr-AbCdEf#pw", True, id="name and ARN"),
        pytest.param("aws", f"{SECRET}hr#pw", f"{SECRET}hr-AbCdEf#pw", True, id="partial and full ARN"),
        pytest.param("aws", "hr#prod", f"{SECRET}hr-AbCdEf#test", False, id="two keys"),
        pytest.param("aws", "hr-master", "hr-backup", False, id="names that end like an ARN"),
        pytest.param("aws", f"{SECRET}hr", f"{SECRET}hr".replace("1111", "4444"), False, id="two accounts"),
        pytest.param("aws", f"{SECRET}hr", f"{SECRET}hr".replace("west-1", "west-2"), False, id="two regions"),
        pytest.param("ssm", "hr", "/hr", True, id="with and without a slash"),
        pytest.param("ssm", "/prod/hr", f"{PARAMETER}/prod/hr", True, id="path and ARN"),
        pytest.param("ssm", "/prod/hr", "/prod/HR", False, id="case counts"),
        pytest.param("azure", "acme/HrDb#pw", "acme/HrDb#pw", True, id="a copy with capitals"),
        pytest.param("azure", "acme/HrDb#pw", "ACME/hrdb#pw", True, id="case does not count"),
    ],
)
def test_two_spellings_of_one_secret_are_not_shared(folder, kind, one, other, shared):
    folder.write({"schemas/db.yaml": "variables: {a: {}}", "environments/Prod/db.yaml": f'a: {{{kind}: "{one}"}}'})
    folder.ok("push", "-m", "Start", env={"CTX_AUTHOR": "etl"})
    folder.write({"environments/Test/db.yaml": f'a: {{{kind}: "{other}"}}'})

    for result in (folder.run("validate"), folder.run("push", "-m", "Add Test", env={"CTX_AUTHOR": "etl"})):
        assert (result.status, "refers to the same secret" in result.err) == (int(shared), shared), result.err
    folder.write({"schemas/db.yaml": "variables: {a: {distinct: true}}"})
    assert ("must be distinct" in folder.run("validate").err) is shared


@pytest.mark.parametrize(
    ("kind", "written", "asked", "found"),
    [
        ("aws", f"{SECRET}prod/hr-AbCdEf#pw", "prod/hr", True),
        ("aws", f"{SECRET}prod/hr-AbCdEf#pw", "prod/*", True),
        ("aws", f"{SECRET}prod/hr-AbCdEf#pw", "prod/hr#user", False),
        ("aws", "prod/hr#pw", f"{SECRET}prod/hr-AbCdEf", True),
        ("aws", f"{SECRET}hr", f"{SECRET}hr".replace("1111", "4444"), False),
        ("ssm", "hr", "/hr", True),
        ("ssm", f"{PARAMETER}/prod/hr", "/prod", True),
        ("ssm", "/prod/hr", "/*", True),
        ("ssm", "/prod/hr", "/pro", False),
        ("gcp", "acme-prod/hr", "acme-prod", True),
    ],
)
def test_impact_finds_a_secret_under_any_spelling(folder, kind, written, asked, found):
    folder.write(one_group("a: {}", f'a: {{{kind}: "{written}"}}'))

    assert ("g.a" in folder.ok("impact", f"{kind}:{asked}").out) is found


@pytest.mark.parametrize("asked", ["azure:https://acme.vault.azure.test/secrets/hr", "gcp:acme-prod/hr@1", "aws:h*"])
def test_impact_does_not_say_that_nothing_depends_on_a_malformed_reference(folder, asked):
    result = folder.write(one_group("a: {}", "a: {aws: hr}")).run("impact", asked)

    assert (result.status, "not a valid" in result.err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_key_that_yaml_takes_for_a_comment_is_refused(folder, encoding, newline):
    entries = ["aws: hr #pw", "ssm: '/hr'\t#pw", "aws: one # café 🔑", "aws: two#pw #old", "env: HR #pw", "aws: three"]
    text = "# é🔑\n" + "".join(f"v{at}:\n  {entry}\n" for at, entry in enumerate(entries)) + "  #note\n"
    folder.write(one_group("".join(f"v{at}: {{}}\n" for at in range(len(entries))), ""))
    (folder.root / "environments/Dev/g.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    result = folder.run("validate")

    assert re.findall(r"g\.v\d", result.err) == ["g.v0", "g.v1"]
    assert result.err.count("is a comment") == 2


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("aws:prod/hr#password", "Write it in braces, as {aws: NAME#KEY}."),
        ("{asw: prod/hr#password}", 'Did you mean "aws"?\n'),
        ("{aws: prod/hr, key: password}", "To read one key, write {aws: NAME#KEY}."),
    ],
)
def test_a_near_miss_for_a_secret_is_told_the_right_form(folder, typed, hint):
    result = folder.write(one_group("a: {secret: true}", "")).run("set", f"a={typed}", "--env=Dev")

    assert (result.status, hint in result.err) == (1, True), result.err
