"""The search and the overrides on a page are those that parsing every document gives."""

from hypothesis import given
from hypothesis import strategies as st

from benchmarks import estate
from configsvc.model.definitions import describe
from configsvc.review.scope.overrides import overriding_places
from configsvc.server.web.search import Index
from tests.support.estates import KEYS, estates
from tests.support.workspaces import snapshot


def by_parsing_all(whole, words):
    places = [place for name in whole.environment_names.values() for place in whole.places(name)]
    found = []
    for group in whole.groups() + whole.jobs():
        own = [place for place in places if not group.is_job or place.job == group.name]
        for variable in group.variables.values():
            layers = [*((place, whole.settings(place)) for place in own), (None, whole.defaults(group))]
            written = [(p, s.definitions[variable.key]) for p, s in layers if variable.key in s.definitions]
            texts = [variable.key, variable.description, group.description, *(describe(d) for _, d in written)]
            texts += [group.name, *(name for place, _ in written for name in place or () if name)]
            if all(word in "\n".join(texts).casefold() for word in words):
                found.append((variable, written))
    return sorted(found, key=lambda each: words[0] not in each[0].key.casefold())


def found_by(index, whole, words):
    return [(each.variable, each.settings) for each in index.search(whole, words)]


def test_a_value_is_found_as_a_page_shows_it():
    whole = snapshot({"schemas/g.yaml": "variables: {x: {type: bool}}", "environments/Dev/g.yaml": "x: yes"})
    assert [each.variable.key for each in Index().search(whole, ["true"])] == ["g.x"]


@given(estates(), estates(), st.data())
def test_an_index_that_follows_an_edit_misses_nothing(files, other, data):
    path = data.draw(st.sampled_from(sorted(files)))
    index, old = Index(), snapshot(files)
    for whole in (old, old.edited({path: other[path].encode()})):
        for words in ["a.x", "b", "3", "expr", "b.u 2", "job a.y", "==", "own", "own k"]:
            assert found_by(index, whole, words.split()) == by_parsing_all(whole, words.split())


@given(estates())
def test_no_override_is_missed_or_out_of_order(files):
    whole = snapshot(files)
    for key in KEYS:
        setting = [p for p in whole.places("Dev") if not p.group and key in whole.settings(p).definitions]
        assert [p for p in overriding_places(whole, [whole.scope().variable(key)]) if p in setting] == setting


def test_the_index_keeps_the_groups_that_an_edit_leaves_alone():
    index, old = Index(), snapshot(estate.documents())
    before = index.update(old)
    after = index.update(old.edited({"environments/Test/g7.yaml": b"g7_host: h"}))
    assert [name for name in after if after[name] is not before[name]] == ["g7"]
