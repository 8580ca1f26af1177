"""How an import writes a job's `uses`."""

from configsvc.importers.source_model import FoundJob
from tests.importers.writer.test_write import bring, estate, group, variable

NAMES = [f"setting_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


def source(count):
    return estate(group("g", *(variable(name, Dev="x") for name in NAMES)), FoundJob("j", uses={"g": NAMES[:count]}))


def test_a_long_list_has_one_name_a_line_and_stays_so(folder):
    def names():
        return [line.removeprefix("      - ") for line in folder.text("schemas/jobs/j.yaml").splitlines()[3:]]

    bring(folder, source(20))
    assert names() == NAMES[:20]
    bring(folder, source(21))
    assert names() == NAMES[:21]
    folder.ok("rename", "group", "g", "h")
    folder.ok("rename", "variable", "h.setting_a", "first")
    assert names() == ["first", *NAMES[1:21]]
    folder.ok("move", "h.setting_b", "--to", "other")
    assert names()[:20] == ["first", *NAMES[2:21]]
