"""Output escapes users' text and does not depend on the locale."""

import pytest

PRODUCTION = ("--env", "Production")


@pytest.mark.parametrize(
    "command",
    [["export", *PRODUCTION], ["explain", "user", *PRODUCTION], ["show", "hr_db"], ["get", "\x1b[2J", *PRODUCTION]],
)
def test_users_text_cannot_steer_the_terminal(example, command):
    values = example.text("environments/Production/hr_db.yaml").replace("user: etl", r'user: "\e]0;x\a\u202e\nfake"')
    result = example.write({"environments/Production/hr_db.yaml": values}).spawn(*command)

    assert all(line.isprintable() and not line.startswith("fake") for line in (result.out + result.err).split("\n"))
    assert "\\" in result.out + result.err


def test_output_is_utf8_in_any_locale(example):
    env = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}

    assert example.spawn("get", "user", *PRODUCTION, "--set", "user=Łódź", env=env).out == "Łódź\n"
    assert example.spawn("export", *PRODUCTION, "--set", "user=Łódź", env=env).status == 0
