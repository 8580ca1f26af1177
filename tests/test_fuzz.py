"""The fuzzer's checks hold for its seeds, and for some inputs near them, without atheris."""

import random

import pytest

from configsvc.runner.talend.class_files import ClassFile
from configsvc.runner.talend.implicit_load import implicit_load
from fuzz.files import job_class
from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_target(name):
    check, seeds, words = TARGETS[name]
    chance = random.Random(0)
    for seed in seeds:
        check(seed)
        for _ in range(10):
            at = chance.randrange(len(seed))
            check(seed[:at] + chance.choice(words) + seed[at + chance.randrange(3) :])


def test_the_seed_of_a_class_reaches_the_reader_of_its_load():
    load = implicit_load(ClassFile(job_class()))

    assert (load.path, load.separator) == ((("OS variable", "DIR"), ("text", "/context.txt")), "=")
