import pytest

EVERYONE = "stages: [{from: 2020-01-01T00:00Z}]\n"
FOR_ACME = "stages: [{from: 2020-01-01T00:00Z, customers: [acme]}]\n"


def with_rollout(example, text):
    return example.write({"environments/Production/rollouts/pool.yaml": f"set: {{hr_db.pool_max: 30}}\n{text}"})


@pytest.mark.parametrize(
    ("rollout", "options", "is_hidden"),
    [
        pytest.param(EVERYONE, [], True, id="same-file"),
        pytest.param(FOR_ACME, [], True, id="for-some-runs"),
        pytest.param(EVERYONE + "job: export_payroll", [], True, id="by-an-override"),
        pytest.param(EVERYONE, ["--job=load_employees"], False, id="an-override-wins"),
        pytest.param(EVERYONE + "job: export_payroll", ["--job=load_employees"], False, id="another-job"),
        pytest.param(EVERYONE + "until: 2020-02-01T00:00Z", [], False, id="ended"),
    ],
)
def test_set_says_when_a_rollout_hides_the_value(example, rollout, options, is_hidden):
    said = with_rollout(example, rollout).ok("set", "hr_db.pool_max=9", "--env=Production", *options).err
    assert ("The runs that have the rollout pool get its value instead." in said) == is_hidden


def test_unset_says_so_with_the_times(example):
    with_rollout(example, "stages: [{from: 2090-01-01T01:00+01:00}]\nuntil: 2090-02-01T00:00Z")
    said = example.ok("unset", "hr_db.pool_max", "--env=Production").err
    assert "instead from 2090-01-01 00:00 UTC until 2090-02-01 00:00 UTC." in said


def test_secret_set_says_so_unless_it_seals_into_the_rollout(example):
    example.ok("secret", "keygen", "-o", "../prod.key", "--env=Production")
    example.ok("rollout", "add", "rotate", "hr_db.password={env: NAME}", "--env=Production")
    command = "secret", "set", "hr_db.password", "--env=Production"
    assert "rollout rotate get its value instead" in example.ok(*command, stdin="canary4711").err
    assert "instead" not in example.ok(*command, "--rollout=rotate", stdin="canary4712").err


def test_other_variables_and_environments_are_not_hidden(example):
    with_rollout(example, EVERYONE)
    assert "rollout" not in example.ok("set", "hr_db.pool_min=2", "--env=Production").err
    assert "rollout" not in example.ok("set", "hr_db.pool_max=9", "--env=Test").err
