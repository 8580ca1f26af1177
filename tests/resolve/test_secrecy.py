import traceback

import pytest

from configsvc.model.problems import Refusal
from tests.support.workspaces import codes, context, one_group, problems

row = pytest.param
CANARY = "canary4711"


def test_secrecy_follows_a_value_through_all_that_is_computed_from_it():
    files = one_group("""
        password: {secret: true, default: {env: P}}
        url: {default: {template: 'db://u:${password}@h'}}
        length: {type: int, default: {expr: size(url)}}
        host: {default: h}
    """)

    found = context(files, environ={"P": CANARY})

    assert found.secrets == ["length", "password", "url"]
    assert found.values["url"].reveal() == f"db://u:{CANARY}@h"
    assert CANARY not in f"{found!r} {found.values['url']} {[v.reveal() for v in found.masked().values.values()]}"


@pytest.mark.parametrize("default", ["{vault: secret/a#b}", "{template: 'db://u:${password}@h'}"])
def test_what_stands_in_for_a_secret_is_secret_too(default):
    files = one_group(f"x: {{default: {default}}}\npassword: {{secret: true, export: false, default: {{env: P}}}}")

    found = context(files, sets={"x": CANARY}, environ={"P": "p"})

    assert found.secrets == ["x"]
    assert CANARY not in repr(found.values["x"].definition)


@pytest.mark.parametrize(
    "written",
    [
        row(CANARY, id="plain"),
        row(f"{{literal: {CANARY}}}", id="literal"),
        row(f"{{env: P, default: {CANARY}}}", id="default-of-an-os-variable"),
        row(f"{{template: {CANARY}}}", id="template-of-nothing"),
        row(f"{{template: '${{other}}{CANARY}'}}", id="template-of-a-literal"),
        row(f"{{template: '{CANARY}${{run.environment}}'}}", id="template-of-the-environments-name"),
        row("{template: '${with_default}'}", id="template-of-an-os-variables-default"),
        row(f"{{expr: \"'{CANARY}'\"}}", id="expression-of-nothing"),
    ],
)
@pytest.mark.parametrize("place", ["value", "default", "override"])
def test_a_secret_is_never_stored_as_a_literal(written, place):
    others = "other: {default: o}\nwith_default: {default: {env: P, default: o}}"
    default, value = (written, "") if place == "default" else ("{env: P}", f"x: {written}")
    files = one_group(
        f"{others}\nx:\n  secret: true\n  parameter: true\n  default: {default}", value * (place == "value")
    )
    if place == "override":
        files["environments/Dev/customers/c.yaml"] = f"g.{value}"

    found = problems(files)

    assert codes(found) == ["secret-literal"]
    assert CANARY not in repr(found)


@pytest.mark.parametrize(
    "written", ["*{}", "!{}", "&{}", "{{{}}}", "{{{}: x}}", "[{}]", "@{}", '"{}', "{{vault: {}}}", "{{expr: {}}}"]
)
def test_a_password_that_trips_yaml_is_not_echoed(written):
    found = problems(one_group("x: {secret: true}", f"x: {written.format(CANARY)}"))

    assert found
    assert CANARY not in repr(found)


@pytest.mark.parametrize(
    ("options", "other", "rules"),
    [
        row("type: int", "", "", id="wrong-type"),
        row("type: json", "", "", id="bad-json"),
        row("pattern: '[0-9]+'", "", "", id="pattern"),
        row("", "y: {type: int, default: {template: '${x}'}}", "", id="computed-and-wrong"),
        row("", "y: {default: {expr: \"{'a': 'b'}[x]\"}}", "", id="cel-quotes-its-operands"),
        row("", "y: {default: {expr: \"string('a'.matches(x + '('))\"}}", "", id="cel-quotes-a-pattern"),
        row("", "", "rules: [{check: size(x) > 99}]", id="rule"),
    ],
)
@pytest.mark.parametrize("given", [{"environ": {"P": CANARY}}, {"sets": {"x": CANARY}}], ids=["reference", "set"])
def test_an_invalid_secret_is_not_shown(options, other, rules, given, capfd):
    files = one_group(f"x: {{secret: true, {options}}}\n{other}", "x: {env: P}", rules)

    with pytest.raises(Refusal) as caught:
        context(files, **given)

    assert CANARY not in "".join([*traceback.format_exception(caught.value), repr(caught.value), *capfd.readouterr()])


def test_an_empty_password_stays_empty():
    files = one_group("a: {secret: true}\nb: {secret: true, required: false}", 'a: ""\nb: {env: P}')

    assert [value.reveal() for value in context(files, environ={"P": ""}).values.values()] == ["", ""]
