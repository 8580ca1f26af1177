"""Templates, expressions and rules."""

import json
import time
from datetime import UTC, date, datetime

import pytest

from tests.support.workspaces import codes, one_group, problems, refused, values

row = pytest.param
INPUTS = """
    given: {default: Mary Ann Lee}
    n: {type: int, default: 6}
    ratio: {type: decimal, default: 1.50}
    flag: {type: bool, default: yes}
    nothing: {required: false}
    day: {type: date, default: 2026-01-31}
    local: {type: datetime, default: 2026-01-31 23:00:00}
    tags: {type: list, default: [a, b]}
    options: {type: json, default: {retry: {count: 3}}}
    raw: {default: {literal: "${given} $$"}}
    pool-max: {type: int, default: 4}
    db.host: {default: h}
    type: {default: t}
    namespace: {default: ns}
"""


def computed(kind, text, options="type: string"):
    return one_group(f"{INPUTS}    x: {{{options}}}", f"x: {{{kind}: {json.dumps(text)}}}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        row("${given}/${g.n}/${ db.host }", "Mary Ann Lee/6/h", id="names"),
        row("${ratio} ${flag} ${day} ${tags}", '1.50 true 2026-01-31 ["a","b"]', id="typed-values"),
        row("$${given} $$$$ $HOME $", "${given} $$ $HOME $", id="dollars"),
        row("${raw}|${env:RAW}", "${given} $$|${n}", id="what-is-put-in-is-not-expanded-again"),
        row("[${env:EMPTY}]", "[]", id="set-but-empty"),
        row("${run.environment}", "Dev", id="the-environments-own-spelling"),
        row("", "", id="empty"),
    ],
)
def test_template(text, expected):
    assert values(computed("template", text), "DEV", environ={"RAW": "${n}", "EMPTY": ""})["x"] == expected


def test_a_plain_value_is_never_expanded():
    text = "pa$$word ${Internal.Job.Name} ${env:HOME} %%x%%"

    assert values(one_group("x: {}", f"x: {text}"), environ={"HOME": "/h"}) == {"x": text}


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        row("run.environment == 'Dev' ? 1 : 10", "int", 1, id="conditional"),
        row("run.environment == 'DEV' && run.environment in ['dev']", "bool", True, id="environment-in-any-case"),
        row("run.environment == r'DEV' && '''dev''' == run.environment", "bool", True, id="environment-in-any-quotes"),
        row("[1e-3, .5, 1.5E+3, .5e-1] == [0.001, 0.5, 1500.0, 0.05] && 0x1e-3 == 27", "bool", True, id="doubles"),
        row("{'c': 1, 'a': 2, 'd': 3, 'b': 4, 'e': 5}.map(k, k).join()", "string", "abcde", id="map-keys-in-order"),
        row("nothing == null ? 'none' : nothing", "string", "none", id="null-default"),
        row("given != null && n != null", "bool", True, id="required-compares-with-null-too"),
        row("n > 5 ? null : given", "string, required: false", None, id="null-as-a-branch"),
        row("given.split(' ', 2)", "list", ["Mary", "Ann Lee"], id="split-at-the-first-space"),
        row("n % 2 == 0", "bool", True, id="even"),
        row("ratio > 1 && ratio < n", "bool", True, id="decimal-against-int"),
        row("g.`pool-max` + `pool-max`", "int", 8, id="hyphen"),
        row("db.host + g.db.host + type + namespace", "string", "hhtns", id="names-that-cel-reserves"),
        row("type(n) == int", "bool", True, id="type-as-a-function"),
        row("options.retry.count", "int", 3, id="json-fields"),
        row("has(options.other)", "bool", False, id="json-has"),
        row("{'b': n, 'a': [ratio]}", "json", {"a": [1.5], "b": 6}, id="json-result"),
        row("tags.map(x, x + string(n)).join('|')", "string", "a6|b6", id="macro-name-shadows-a-variable"),
        row("tags.exists(t, has(options.retry) && t == 'b')", "bool", True, id="has-inside-a-macro"),
        row("'n // \\' given' + r'\\d' // n", "string", "n // ' given\\d", id="names-in-strings-and-comments"),
        row("given.replace(' ', '_', 1).lowerAscii()", "string", "mary_ann lee", id="string-functions"),
        row("'%s:%d'.format([type, n]) + strings.quote('a')", "string", 't:6"a"', id="format"),
        row("urlencode('a b/c&é')", "string", "a%20b%2Fc%26%C3%A9", id="urlencode"),
        row("strftime(run.now, '%Y%m%d')", "string", "20260304", id="strftime"),
        row("run.now - duration('24h')", "date", date(2026, 3, 3), id="yesterday"),
        row("run.now", "datetime", datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC), id="now"),
        row("day + duration('24h')", "date", date(2026, 2, 1), id="next-day"),
        row("local + duration('2h')", "datetime", datetime(2026, 2, 1, 1), id="no-zone-in-no-zone-out"),
        row("run.customer == null && run.job == null", "bool", True, id="nobody-named"),
    ],
)
def test_expression(text, kind, expected, monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()

        assert values(computed("expr", text, f"type: {kind}"))["x"] == expected


@pytest.mark.parametrize(
    ("kind", "text", "code", "said"),
    [
        row("template", "${nothing}", "null-in-template", "g.nothing", id="null-in-a-template"),
        row("template", "${x}", "cycle", "g.x -> g.x", id="itself"),
        row("template", "${given}", "wrong-type", "Mary", id="not-the-type"),
        row("expr", "given + n", "bad-expression", "string(x)", id="text-plus-number"),
        row("expr", "n +", "bad-expression", "Syntax", id="unfinished"),
        row("expr", "'C:\\Übersicht'", "bad-expression", "double it", id="backslash-before-an-accent"),
        row("expr", "open('f')", "bad-expression", "open", id="no-such-function"),
        row("expr", "pool-max", "unknown-variable", "`pool-max`", id="hyphen-is-a-minus"),
        row("expr", "run.enviroment", "unknown-variable", "run.environment", id="misspelt-field"),
        row("expr", "n / (n - 6)", "expression-failed", "zero", id="division-by-zero"),
        row("expr", "size(nothing)", "expression-failed", "g.nothing has no value", id="unguarded-null"),
        row("expr", "duration('1h')", "wrong-type", "string(x)", id="no-type-of-ours"),
        row("expr", "strftime(day, 'yyyy')", "expression-failed", "%Y", id="java-date-pattern"),
        row("expr", "'a\\000b'.replace('a', 'c')", "expression-failed", "NUL", id="nul-in-a-literal"),
        row("expr", "null", "missing-value", "null", id="null-for-a-required-variable"),
        row("expr", "n * 100", "above-max", "600", id="constraint"),
    ],
)
def test_a_bad_computation_is_found_by_validate_and_export(kind, text, code, said):
    files = computed(kind, text, "type: int, max: 100")

    (problem,) = problems(files)
    assert (problem.code, problem.file, problem.variable) == (code, "environments/Dev/g.yaml", "g.x")
    assert said in problem.message + problem.hint
    assert codes(refused(files)) == [code]


def test_text_that_cel_would_cut_short_is_refused():
    assert codes(refused(computed("expr", "given"), sets={"given": "a\0b"})) == ["expression-failed"]


def test_a_decimal_that_cel_would_round_is_refused():
    assert codes(refused(computed("expr", "ratio"), sets={"ratio": "12345678901234567.50"})) == ["expression-failed"]


def test_a_template_of_one_name_is_not_read_again_as_text():
    assert values(computed("template", "${ratio}", "type: decimal, thousands: ."), sets={"ratio": "1.500"})["x"] == 1.5


def test_an_expression_is_type_checked_while_its_inputs_are_unknown():
    files = one_group("a: {default: {env: A}}\nx: {default: {expr: 'a + 1'}}")

    assert codes(problems(files)) == ["bad-expression"]


def test_a_cycle_is_printed_once_and_an_override_can_break_it():
    files = one_group("\n".join(f"{a}: {{default: {{template: '${{{b}}}'}}}}" for a, b in ("db", "bc", "ca", "ab")))

    assert [p.message for p in problems(files)] == ["These are computed from each other: g.a -> g.b -> g.c -> g.a."]
    assert values(files | {"environments/Dev/g.yaml": "c: x"})["d"] == "x"


def test_a_long_chain_needs_no_deep_stack():
    chain = "\n".join(f"v{n}: {{default: {{template: '${{v{n + 1}}}'}}}}" for n in range(3000))

    assert values(one_group(f"{chain}\nv3000: {{default: end}}"))["v0"] == "end"


def test_an_intermediate_is_used_but_not_exported_and_sees_overrides():
    files = one_group("root: {export: false, default: /a}\ninbox: {default: {template: '${root}/in'}}")

    assert values(files, sets={"root": "/b"}) == {"inbox": "/b/in"}


class TestRules:
    def files(self, check, values="", more=""):
        variables = "low: {type: int, default: 1}\nhigh: {type: int, default: 4}\np: {type: int, parameter: true}"
        return one_group(variables, values, f"rules:\n  - check: {check}\n    message: Mind the pool\n    {more}")

    def test_a_broken_rule_points_at_the_value_and_names_the_rule(self):
        (problem,) = problems(self.files("low <= high", "#\nlow: 9"))

        assert (problem.file, problem.line, problem.variable) == ("environments/Dev/g.yaml", 2, "g.low")
        assert problem.message == "Mind the pool (low is 9, high is 4)."
        assert problem.hint == "The rule is `low <= high`, at schemas/g.yaml:6."

    def test_a_rule_holds_only_in_its_environments(self):
        files = self.files("low > 1", more="environments: [prod]") | {"environments/Prod.yaml": ""}

        assert [(p.code, p.environment) for p in problems(files)] == [("rule-broken", "Prod")]

    @pytest.mark.parametrize("written", ["", "p: 9", "p: {env: P}"])
    def test_a_rule_over_a_parameter_waits_for_run_time(self, written):
        files = self.files("p < high", written)

        assert problems(files) == []
        assert codes(refused(files, sets={"p": "9"})) == ["rule-broken"]
        assert values(files, sets={"p": "3"})["p"] == 3

    def test_a_rule_over_the_time_waits_too_so_that_valid_files_stay_valid(self):
        files = self.files("run.now < timestamp('2020-01-01T00:00:00Z')")

        assert (problems(files), codes(refused(files, sets={"p": "1"}))) == ([], ["rule-broken"])

    def test_a_rule_that_can_never_run_where_it_is_meant_to_is_refused(self):
        rules = "rules: [{check: a < 5 && !debug, environments: [Prod]}]"
        files = one_group(
            "a: {type: int, default: 9}\ndebug: {type: bool, default: no, environments: [Dev]}", "", rules
        )

        assert codes(problems(files | {"environments/Prod.yaml": ""})) == ["not-in-environment"]

    def test_a_rule_must_be_a_condition(self):
        assert codes(problems(self.files("p + 1"))) == ["bad-expression"]

    def test_a_bad_value_does_not_break_its_rules_too(self):
        assert codes(problems(self.files("low <= high", "low: many"))) == ["wrong-type"]

    def test_a_jobs_rule_sees_its_groups(self):
        files = self.files("true") | {"schemas/jobs/j.yaml": "uses: [g.low]\nrules: [{check: low > g.high}]"}

        assert [(p.code, p.context) for p in problems(files)] == [("rule-broken", "job j")]
