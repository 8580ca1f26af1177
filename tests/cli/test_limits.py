"""Each limit gives a refusal that names it, in a process capped in memory and processor time."""

import json
import resource

import pytest

from tests.support.workspaces import one_group

row = pytest.param
KIB = 1024
BIG = f"big: {{default: {'x' * 200 * KIB}}}\n"


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (512 * KIB * KIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def expression(text):
    return one_group(BIG + "x: {}", f"x: {{expr: {json.dumps(text)}}}")


def aliases(leaf, levels):
    lines = [f"a0: &a0 {leaf}", *(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels))]
    return "x:\n" + "".join(f"  {line}\n" for line in lines)


DOUBLING = "v0: {default: xx}\n" + "".join(
    f"v{n + 1}: {{default: {{template: '${{v{n}}}${{v{n}}}'}}}}\n" for n in range(60)
)


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        row(one_group("x: {}", "#" * KIB * KIB + "\nx: 1"), "1 MiB", id="document"),
        row(one_group("x: {}", "x: " + "é" * 129 * KIB), "256 KiB", id="value"),
        row(one_group("x: {}", "x: {file: /dev/zero}"), "256 KiB", id="endless-file"),
        row(
            one_group(BIG + "".join(f"v{n}: {{default: {{template: '.${{big}}'}}}}\n" for n in range(9000))),
            "32 MiB",
            id="many-large-values",
        ),
        row(one_group(DOUBLING), "256 KiB", id="templates-that-double"),
        row(one_group(BIG + "x: {}", f"x: {{template: '{'${big}' * 20_000}'}}"), "256 KiB", id="one-wide-template"),
        row(one_group("x: {type: json}", "x: " + "[" * 200_000), "32 levels", id="nesting"),
        row(one_group("x: {type: json}", f"x: '{'[' * 100_000}'"), "32 levels", id="nesting-in-json-text"),
        row(
            one_group("x: {type: json}", f"x: [&a {'[' * 20}{']' * 20}, {'[' * 20}*a{']' * 20}]"),
            "32 levels",
            id="nesting-through-an-alias",
        ),
        row(one_group("x: {type: json}", aliases("x", 12)), "100,000 nodes", id="alias-bomb"),
        row(one_group("x: {type: json}", aliases("x" * 200 * KIB, 4)), "1 MiB", id="alias-bomb-of-long-text"),
        row(one_group("x: {type: int}", "x: " + "9" * 200_000), "1,000 digits", id="number"),
        row(expression("'a' + " * 700 + "'a'"), "4 KiB", id="expression"),
        row(expression("(" * 500 + "big" + ")" * 500), "32 levels", id="nested-expression"),
        row(expression("'aaaaaaaaaa'" + ".replace('a', 'aaaaaaaaaa')" * 12), "4 MiB", id="chained-replace"),
        row(expression("big.split('').join(big)"), "4 MiB", id="join"),
        row(expression("[big]" + ".map(x, x + x)" * 14 + "[0]"), "4 MiB", id="doubling-map"),
        row(expression("string(size([[1]]" + ".map(x, [x, x, x, x, x, x, x, x])" * 12 + "))"), "4 MiB", id="lists"),
        row(expression("big.split('').map(c, big + big)[0]"), "4 MiB", id="loop-over-a-large-value"),
        row(expression("'%x'.format([" * 8 + "big" + "])" * 8), "4 MiB", id="nested-format"),
        row(expression("strftime(run.now, '%Y' + big)"), "4 MiB", id="strftime"),
    ],
)
def test_past_a_limit_comes_a_refusal_that_names_it(folder, files, limit):
    result = folder.write(files).spawn("export", "--env", "Dev", preexec_fn=capped)

    assert (result.status, result.out) == (1, ""), result.err
    assert limit in result.err


def test_just_within_the_limits_works(folder):
    files = one_group("x: {}\nj: {type: json}", f"x: {'x' * 256 * KIB}\nj: {'[' * 31}{']' * 31}")

    result = folder.write(files).spawn("export", "--env", "Dev", "--format", "json", preexec_fn=capped)

    assert len(result.json["x"]) == 256 * KIB


@pytest.mark.parametrize(("count", "size", "limit"), [(50_001, 0, "50,000 documents"), (65, KIB * KIB, "64 MiB")])
def test_a_workspace_has_limits_too(folder, count, size, limit):
    folder.write(one_group("x: {default: 1}") | {"environments/Dev/customers/first.yaml": "#" * size})
    customers = folder.root / "environments/Dev/customers"
    for n in range(count):
        (customers / f"c{n}.yaml").hardlink_to(customers / "first.yaml")

    result = folder.spawn("validate", preexec_fn=capped)

    assert (result.status, limit in result.err) == (1, True)
