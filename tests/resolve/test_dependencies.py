import pytest

from configsvc.resolve.dependencies import DependencyIndex
from tests.support.workspaces import snapshot


def test_a_search_follows_chains_in_either_direction_and_ends_in_a_cycle():
    index = DependencyIndex([("a", "b"), ("b", "c"), ("c", "b"), ("c", "d"), ("x", "d")])
    assert index.with_dependents(["b"]) == {"b", "c", "d"}
    assert index.with_inputs(["c"]) == {"a", "b", "c"}
    assert index.direct_dependents(["a", "x"]) == {"b", "d"}


def test_a_search_loads_each_name_once_and_follows_a_late_link_from_an_earlier_name():
    links, loaded = {"a": [("a", "b")], "b": [("a", "c"), ("x", "y")]}, []

    def load(names):
        loaded.extend(names)
        return [link for name in names for link in links.get(name, ())]

    assert DependencyIndex().with_dependents(["a"], load) == {"a", "b", "c"}
    assert loaded == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        pytest.param("x < a.n", {"a.n", "b.x", "c.copy"}, id="rule-about-one-variable"),
        pytest.param("a.n > 0", {"a.n", "b.x", "b.y", "c.copy"}, id="rule-about-the-whole-group"),
        pytest.param("x < y", {"a.n"}, id="unrelated-rule"),
    ],
)
def test_a_change_affects_the_variables_whose_rules_read_it(check, expected):
    project = snapshot(
        {
            "schemas/a.yaml": "variables: {n: {type: int}}",
            "schemas/b.yaml": f"variables: {{x: {{type: int}}, y: {{type: int}}}}\nrules: [{{check: {check}}}]",
        }
    )
    index, group = DependencyIndex([("b.x", "c.copy")]), project.group("b")
    index.add_rule(project.rules(group)[0][0], group)
    assert index.affected_by(["a.n"]) == expected
