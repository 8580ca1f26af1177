"""`ctx return` and `ctx var`."""

import pytest

from tests.support.trees import ENVIRON, FILES, SECRET, lines, run


@pytest.fixture
def estate(folder):
    return folder.write(FILES)


def test_rows_are_typed_and_kept_when_the_job_fails(estate):
    estate.write({"r": '{"nb_line":9}\n'})
    script = "cat r; ctx return nb_line=3 note=007; ctx return nb_line=0; exit 2"

    result = run(estate, script, "--returns=r", job="child")

    assert (result.status, result.out) == (2, "")
    assert estate.text("r") == '{"nb_line":3,"note":"007"}\n{"nb_line":0}\n'


@pytest.mark.parametrize(
    ("row", "said"),
    [
        pytest.param("nb_line=many", "whole number", id="wrong-type"),
        pytest.param("nb_line=-1", "at least 0", id="constraint"),
        pytest.param("nb_lines=1", 'Did you mean "nb_line"', id="misspelt"),
        pytest.param("note=x", "has no value", id="incomplete"),
        pytest.param("nb_line=1 note=pg://u:$password@h", "secret", id="holds-a-secret"),
        pytest.param("nb_line=$password", "secret", id="invalid-and-secret"),
    ],
)
def test_a_row_that_does_not_fit_is_refused(estate, row, said):
    result = run(estate, f"ctx return {row}", "--returns=r", "--no-mask", job="child")

    assert (result.status, said in result.err, SECRET in result.err, estate.text("r")) == (1, True, False, "")


@pytest.mark.parametrize("spelling", ["p@ss/w0rd&x", "p%40ss%2Fw0rd%26x", "second-line"])
def test_no_spelling_of_a_secret_becomes_a_result_or_a_plain_variable(estate, spelling):
    script = f"ctx var set v='{spelling}'; ctx var get v --mask; ctx return nb_line=1 note='{spelling}'"

    result = run(estate, script, "--no-mask", job="child", env={"DB_SECRET": " p@ss/w0rd&x\nsecond-line\n"})

    assert (result.out, "they cannot contain a secret" in result.err) == ("********\n", True)


@pytest.mark.parametrize(
    "command", ["run --set pool=$password -- true", "get pool --set pool=$password", "var set pool=$password"]
)
def test_no_error_of_a_child_quotes_the_trees_secret(estate, command):
    result = run(estate, f"ctx {command.replace('--set', '--job child --set')}", "--no-mask")

    assert ("whole number" in result.err, SECRET in result.err) == (True, False)


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("j.sh", "other than results"),
        ("in.json", "loaded file"),
        *((f, "to the job") for f in ("-", "", "/dev/stdout")),
    ],
)
def test_results_replace_nothing_else(estate, file, said):
    before = estate.write({"j.sh": "true", "in.json": '{"pool": 2}'}).tree()

    result = run(estate, "true", f"--returns={file}", "--load=in.json")

    assert (result.status, said in result.err, estate.tree()) == (125, True, before)


def test_a_refused_run_leaves_no_earlier_results(estate):
    estate.write({"r": '{"nb_line":9}\n'})

    result = estate.run("run", "--env=Dev", "--job=nope", "--returns=r", "--", "true", env=ENVIRON)

    assert (result.status, estate.text("r")) == (125, "")


def test_a_name_that_means_two_variables_is_refused(estate):
    script = """ctx run --job upload -- sh -c 'ctx var set host=a --scope root || ctx var set db.host=b --scope root'
        ctx var get host"""

    result = run(estate, script)

    assert (lines(result), "write db.host" in result.err) == (["b"], True)


def test_a_child_says_when_a_variable_misses_its_groups(estate):
    result = run(estate, "ctx var set pool=2; ctx run --job child -- true; ctx get pool --job child", job="upload")

    assert (lines(result), result.err.count("ctx var set db.pool=VALUE")) == (["1"], 2)


def test_a_variable_has_its_declared_type(estate):
    result = run(estate, "ctx var set pool=3; ctx var set pool=many || ctx var get pool --format json")

    assert (lines(result), "whole number" in result.err) == (["3"], True)


def test_a_failure_names_var_set_as_the_values_source(estate):
    result = run(estate, "ctx var set db.pool=many; ctx run --job child -- true", job="upload")

    assert (result.status, "set with `ctx var set`" in result.err) == (125, True)


def test_inherit_none_cuts_variables_off_for_grandchildren(estate):
    script = "ctx var set pool=5; ctx run --job upload --inherit none -- ctx get pool --job child"

    assert lines(run(estate, script)) == ["1"]


@pytest.mark.parametrize("command", ["return n=1", "var get n", "var set n=1"])
def test_outside_a_run_they_are_refused(estate, command):
    result = estate.run(*command.split())

    assert (result.status, "only inside a run" in result.err) == (2, True)


def test_each_scope_reaches_its_run_and_the_last_write_wins(estate):
    estate.write(
        {
            "middle.sh": "ctx run --job child -- sh -e leaf.sh; ctx var get p; ctx var get j || echo none",
            "leaf.sh": """
                ctx var set j=job last=first
                ctx var set p=parent --scope parent
                ctx var set g=grandparent last=second --scope grandparent
                ctx var get last
            """,
        }
    )
    script = "ctx run --job upload -- sh -e middle.sh; ctx var get g; ctx var get p || ctx var set a=1 --scope parent"

    result = run(estate, script)

    assert result.out.split() == ["second", "parent", "none", "grandparent"]
    assert "has no parent" in result.err


def test_parallel_writers_lose_nothing(estate):
    code = "import configsvc, sys; [configsvc.set_variable(f'{sys.argv[1]}{n}', n) for n in range(25)]"
    total = "import configsvc; print(sum(configsvc.get_variable(f'{w}{n}') for w in 'abcd' for n in range(25)))"

    result = run(estate, f'for w in a b c d; do python -c "{code}" $w & done; wait; python -c "{total}"')

    assert lines(result) == [str(4 * sum(range(25)))]


def test_a_variable_beats_what_was_given_before_it_and_not_after(estate):
    script = "ctx var set name=later; ctx get name --job child; ctx run --job child --set name=own -- ctx var get name"

    assert lines(run(estate, script, "--set=name=first")) == ["later", "own"]


def test_a_secret_from_standard_input_stays_masked(estate):
    script = """ctx var set name --stdin; ctx var get name || echo refused
        ctx run --job child -- sh -c 'echo "$name"; printf %s "$name" > got'
        ctx run --job upload -- ctx var get name --reveal"""

    result = run(estate, script, input="two words 4711\n")

    assert (lines(result), estate.text("got")) == (["refused", "********", "********"], "two words 4711")
