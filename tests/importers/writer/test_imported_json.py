"""imported.json keeps every fact, in little space, and follows refactorings."""

import json
import random

import pytest

from configsvc.importers.writer.imported_json import FILE, ImportRecord
from configsvc.model.renames import Declared, Renames


def facts(environments, groups):
    result = {f"environments/{name}": ["exists"] for name in environments}
    for group in groups:
        result[f"schemas/{group}"] = ["exists", "variable in", "variable host"]
        for name in environments:
            result[f"schemas/{group}"] += [f"in {name}", f"variable host in {name}", f"variable in in {name}"]
            result[f"environments/{name}/{group}"] = [f"{group}.host"]
    return result


def rewritten(brought, *renames):
    """Read a record as 0.2.0 wrote it, change it, and return what is saved."""
    record = ImportRecord(json.dumps({"brought": brought, "jobs": {}, "map": {}, "vault_prefix": None}).encode())
    record.add("schemas/another", "exists")
    for step in renames:
        record.follow(step)
    return record.changed()[FILE]


@pytest.mark.parametrize("seed", range(5))
def test_an_old_record_keeps_exactly_its_facts(seed):
    dice, every = random.Random(seed), facts(["Dev", "in Test", "Prod in EU", "QA", "but"], "abc")
    some = {stem: [fact for fact in own if dice.random() < 0.6] for stem, own in every.items()}

    record = ImportRecord(rewritten(some))

    assert {stem: [fact for fact in own if record.had(stem, fact)] for stem, own in every.items()} == some


def test_an_environment_costs_the_same_however_many_groups_there_are():
    def cost(groups):
        names = [f"g{number}" for number in range(groups)]
        return len(rewritten(facts("ABCDEFGH", names))) - len(rewritten(facts("AB", names)))

    assert cost(50) == cost(1)


def test_renames_are_chained_and_take_their_facts_along():
    steps = [
        Renames(variables={Declared("db", "host"): Declared("db", "server")}),
        Renames(groups={"db": "dwh", "by_hand": "other"}),
        Renames(variables={Declared("dwh", "server"): Declared("net", "server")}),
    ]

    record = ImportRecord(rewritten(facts(["Dev"], ["db"]), *steps))

    assert record.refactored == Renames({"db": "dwh"}, {}, {}, {Declared("db", "host"): Declared("net", "server")})
    assert record.had("environments/Dev/net", "net.server") and record.had("schemas/net", "variable server in Dev")
    assert record.had("schemas/dwh", "exists") and not record.had("schemas/db", "exists")


def test_a_rename_that_is_undone_leaves_no_trace():
    there, back = Renames(groups={"db": "dwh"}), Renames(groups={"dwh": "db"})

    assert rewritten(facts(["Dev"], ["db"]), there, back) == rewritten(facts(["Dev"], ["db"]))
