from hypothesis import given, settings

from configsvc.model.problems import errors
from configsvc.resolve.distinct import DistinctValues
from configsvc.resolve.evaluate import Stage, evaluate
from configsvc.resolve.select import select
from configsvc.resolve.variations import Variations
from tests.support.estates import MANY_CUSTOMERS, estates, every_selection, paired_estates
from tests.support.workspaces import codes, one_group, problems, snapshot


@settings(max_examples=150)
@given(estates())
def test_validation_finds_exactly_what_a_walk_of_every_context_finds(files):
    whole = snapshot(files)
    walked = [p for s in every_selection() for p in evaluate(select(whole, s), Stage.VALIDATION).problems]

    assert {p._replace(context=None) for p in errors(problems(files))} == {p._replace(context=None) for p in walked}


@settings(max_examples=200)
@given(paired_estates())
def test_validation_finds_what_a_walk_finds_in_text_that_is_computed_from_the_job_and_the_customer(files):
    whole, distinct, walked = snapshot(files), DistinctValues(), []
    for selection in every_selection(MANY_CUSTOMERS):
        values, found = evaluate(select(whole, selection), Stage.VALIDATION)
        distinct.add(selection, values)
        walked += found
    walked += [problem for _, problem in distinct.problems()]

    def facts(problem):
        is_shared = problem.code == "not-distinct"  # Its message names any one of the other holders.
        return (problem.variable, problem.environment) if is_shared else problem._replace(context=None)

    found = errors(problems(files))
    # Validation also reports an invalid literal that no context uses.
    in_contexts = [problem for problem in found if problem.context or problem.code == "not-distinct"]
    assert set(map(facts, in_contexts)) <= set(map(facts, errors(walked))) <= set(map(facts, found))


def test_a_job_and_a_customer_that_are_each_valid_can_be_invalid_together():
    files = one_group(
        "low: {type: int, default: 1}\nhigh: {type: int, default: 9}", rules="rules: [{check: low <= high}]"
    ) | {
        "schemas/jobs/j.yaml": "uses: [g]",
        "environments/Dev/jobs/j.yaml": "low: 5",
        "environments/Dev/customers/c.yaml": "g.high: 3",
    }

    assert [(p.code, p.context) for p in problems(files)] == [("rule-broken", "job j, customer c")]


def test_jobs_and_customers_that_do_not_meet_are_not_multiplied():
    files = one_group("a: {default: 1}\nb: {default: 1}")
    for n in range(20):
        files |= {f"schemas/jobs/j{n}.yaml": "uses: [g]", f"environments/Dev/jobs/j{n}.yaml": f"a: {n}"}
        files[f"environments/Dev/customers/c{n}.yaml"] = f"g.b: {n}"

    assert [cohorts for _, cohorts in Variations(snapshot(files), "Dev")] == [[]] * (1 + 20 + 20)


def test_every_problem_comes_in_one_run_and_an_environment_can_be_checked_alone():
    files = one_group("a: {type: int}\nb: {}\nc: {choices: [x]}", "a: one\nc: y\nd: 1")
    files["environments/Prod/g.yaml"] = "a: 1\nb: 1\nc: x"

    assert codes(problems(files)) == ["wrong-type", "not-a-choice", "unknown-variable", "missing-value"]
    assert problems(files, "prod") == []
