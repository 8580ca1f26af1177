"""Input at a limit is accepted, and beyond it the error names the limit. `benchmarks.limits` measures the costs."""

import pytest

from configsvc.model.data import as_text
from configsvc.model.problems import BadValue, closest
from configsvc.model.types import typed
from configsvc.model.variables import Variable
from tests.support.workspaces import codes, one_group, problems, refused, values

DECIMAL = Variable("g.v", type="decimal")


@pytest.mark.parametrize("text", ["1e999", "-1e999", "1e-999", "-" + "9" * 1000, "1." + "5" * 999], ids=len)
def test_a_number_of_the_most_digits_reads_back_from_its_export(text):
    number = typed(text, DECIMAL)

    assert typed(as_text(number), DECIMAL) == number


@pytest.mark.parametrize("text", ["1e1000", "1e-1000", "1.55e-998", "9" * 1001, "1e" + "9" * 30], ids=len)
def test_digits_are_counted_as_they_would_be_written_out(text):
    with pytest.raises(BadValue, match="1,000 digits"):
        typed(text, DECIMAL)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        pytest.param('["\\ud800"]', "not valid Unicode", id="half-a-character"),
        pytest.param(f"[{'1e999,' * 300}1]", "256 KiB", id="large-once-written-out"),
    ],
)
@pytest.mark.parametrize("options", [{"type": "json"}, {"type": "list", "items": "json"}, {"type": "list"}], ids=str)
def test_json_text_is_checked_as_what_it_becomes(text, said, options):
    with pytest.raises(BadValue, match=said):
        typed(text, Variable("g.v", **options))


def test_too_many_loops_name_the_limit_even_over_a_secret():
    files = one_group("a: {type: list, secret: true}\nb: {}", "a: {env: A}\nb: {expr: 'a.all(x, true)'}")

    (problem,) = refused(files, environ={"A": "x," * 10_000})

    assert (problem.code, "10,000" in problem.message) == ("limit", True)


def test_an_environment_has_up_to_32_ancestors():
    files = one_group("a: {default: 1}") | {f"environments/E{n}.yaml": f"extends: E{n + 1}" for n in range(33)}
    files["environments/E33/g.yaml"] = "a: 2"

    assert values(files, "E1") == {"a": "2"}
    assert [(p.code, p.file) for p in refused(files, "E0")] == [("limit", "environments/E0.yaml")]
    assert codes(problems(files)) == ["limit"]


def test_a_refusal_lists_only_the_first_of_many_choices():
    (problem,) = problems(one_group(f"a: {{choices: {list(range(1000))}}}", "a: x"))

    assert "18, 19, ..." in problem.message


def test_the_nearest_of_many_like_names_is_suggested():
    assert closest("varaible_4711", (f"variable_{n}" for n in range(5000))) == "variable_4711"


def test_unknown_environments_get_no_endless_suggestions():
    found = problems({"schemas/g.yaml": ""} | {f"environments/Env{n}.yaml": f"extends: Emv{n}" for n in range(150)})

    assert (len(found), sum("Did you mean" in problem.hint for problem in found)) == (150, 100)
