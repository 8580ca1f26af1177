"""The text of a diff folds the rows that follow from one definition."""

from configsvc.cli.shared.diff_output import print_diff
from configsvc.review.diff.compare import compare
from tests.support.estates import job_and_customer_files
from tests.support.workspaces import snapshot


def printed(capsys, old, new, **options):
    print_diff(compare(snapshot(old), snapshot(new)), "a", "b", **options)
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("  ~ g.")]


def with_folder(root):
    return job_and_customer_files(f"default: {{template: '{root}/${{run.customer}}/${{run.job}}'}}", shared=True)


def test_one_formula_is_shown_with_a_few_examples_and_a_count(capsys):
    every = printed(capsys, with_folder("a"), with_folder("b"), unfold=True)
    folded = printed(capsys, with_folder("a"), with_folder("b"))

    assert (len(every), len(folded)) == (11 * 11, 4)
    assert "a/${run.customer}/${run.job} -> b/${run.customer}/${run.job}" in folded[0]
    assert folded[-1].endswith("and 117 more from the same definition: --all shows them")


def test_separate_edits_are_never_folded(capsys):
    old = {f"environments/Dev/customers/c{n}.yaml": "g.x: a" for n in range(20)}
    schema = {"schemas/g.yaml": "variables: {x: {default: x}}"}

    assert len(printed(capsys, schema | old, schema | dict.fromkeys(old, "g.x: b"))) == 20
