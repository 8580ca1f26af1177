import random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.estate import documents, with_folder
from configsvc.documents.contents import InMemory
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import errors
from configsvc.resolve.validate import validate
from configsvc.review.diff.compare import compare
from configsvc.review.diff.effect import effect_digest
from configsvc.review.diff.paging import Comparer
from configsvc.review.scope.affected import affected_by_edit
from tests.support.estates import paired_estates
from tests.support.workspaces import encoded, snapshot

ENVIRONMENTS = ["Dev", "Prod"]
GROUPS = ["a", "b", "c", "d_2", "éb", "f"]
JOBS, CUSTOMERS = "jkl", "pqr"


class Editor:
    """Random edits of a small estate whose groups are sparsely linked."""

    def __init__(self, seed):
        self.chance = random.Random(seed)

    def pick(self, *options):
        return self.chance.choice(options)

    def key(self):
        return f"{self.pick(*GROUPS)}.{self.pick('x', 'y')}"

    def value(self, *bare):
        digit, name = str(self.chance.randrange(8)), self.pick(self.key(), *bare)
        escaped = f"\\u{ord(name[0]):04x}{name[1:]}"
        by_run = self.pick("run.job == 'j'", "run.customer == 'p'", "run.instance == 'i'")
        computed = [f"{{expr: 1+{name}}}", f'{{template: "${{{escaped}}}"}}', f'{{expr: "{by_run} ? 8 : 0"}}']
        return self.pick(*[digit] * 12, *computed, computed[0])

    def variable(self, name, *bare):
        option = self.pick(*[""] * 12, ", per_customer: true", ", distinct: true", ", export: false")
        return f"  {name}: {{type: int, max: 8, default: {self.value(*bare)}{option}}}\n"

    def rules(self):
        return self.pick("", "", "", f"rules: [{{check: {self.key()} + {self.key()} < 11}}]")

    def settings(self, names, *bare):
        return "".join(f"{name}: {self.value(*bare)}\n" for name in sorted(set(names)))

    def edit(self):
        group, job, customer = self.pick(*GROUPS), self.pick(*JOBS), self.pick(*CUSTOMERS)
        folder, keys = f"environments/{self.pick(*ENVIRONMENTS)}", [self.key() for _ in range(self.pick(0, 1, 1, 2))]
        uses = f"uses: [{{group: {group}, prefix: p_}}{self.pick('', f', {self.key()}')}]\n"
        of_job = self.settings([*keys, *self.pick([], [], [], ["own"], ["p_x"])], "own", "p_y")
        path, text = self.pick(
            (f"schemas/{group}.yaml", f"variables:\n{self.variable('x')}{self.variable('y', 'x')}{self.rules()}"),
            (f"schemas/jobs/{job}.yaml", uses + self.pick("", f"variables:\n{self.variable('own')}{self.rules()}")),
            (f"{folder}/{group}.yaml", self.settings([self.pick("x", "y")])),
            (f"{folder}/jobs/{job}.yaml", of_job),
            (f"{folder}/jobs/{job}/i.yaml", of_job),
            (f"{folder}/customers/{customer}.yaml", self.settings(keys)),
            (f"{folder}/customers/{customer}/{job}.yaml", of_job),
        )
        return {path: None if self.chance.random() < 0.25 else text.encode()}


def walk(seed, steps):
    """Yield random edits of a valid project. An edit is kept for the next step if the result is valid too."""
    editor = Editor(seed)
    plain = "variables: {x: {type: int, default: 1}, y: {type: int, default: 2}}"
    files = {f"schemas/{group}.yaml": plain for group in GROUPS} | {f"schemas/jobs/{j}.yaml": "uses: [a]" for j in JOBS}
    old = snapshot(files | {"environments/Prod.yaml": "", "environments/Dev.yaml": editor.pick("", "extends: Prod")})
    for _ in range(steps):
        new = old.edited(editor.edit() | editor.pick({}, {}, editor.edit()))
        part, whole = affected_by_edit(old, new), [Snapshot(InMemory(side.contents)) for side in (old, new)]
        found, problems = part.problems(ENVIRONMENTS), validate(whole[1])
        assert bool(errors(found)) == bool(errors(problems))
        assert {(p.code, p.variable) for p in found} <= {(p.code, p.variable) for p in problems}
        if not errors(problems):
            yield old, new, part, whole
            old = new


@pytest.mark.parametrize("seed", [0, 1, 2, 7])
def test_a_subset_validates_and_compares_as_the_whole_does(seed):
    narrow = 0
    for old, new, part, whole in walk(seed, 80):
        diff, expected = compare(part.old, part.new, intermediates=True), compare(*whole, intermediates=True)
        assert diff == expected
        assert compare(part.old, part.new) == compare(*whole)
        assert effect_digest(part.old, part.new, diff) == effect_digest(*whole, expected)
        paged = Comparer(old, new, list(expected.environments))
        assert {c for subject in paged.subjects for c in paged.page([subject]).changes} == set(expected.changes)
        narrow += len(part.new.group_names) < len(new.group_names)
    assert narrow > 10


@settings(max_examples=40)
@given(paired_estates(), st.sampled_from(["customers/c", "Dev/customers/d", "Prod/customers/d"]), st.booleans())
def test_adding_or_removing_a_customer_compares_as_if_each_side_were_evaluated_alone(files, stem, is_added):
    without = {path: text for path, text in files.items() if stem not in path}
    assert without != files
    old, new = map(snapshot, (without, files) if is_added else (files, without))
    part = affected_by_edit(old, new)
    with patch("configsvc.review.diff.compare._is_of_customer", return_value=False):
        expected = compare(old, new, intermediates=True)
    assert compare(part.old, part.new, intermediates=True) == expected


def test_a_job_that_begins_to_read_a_distinct_variable_is_checked_against_other_jobs():
    old = snapshot(
        {
            "schemas/db.yaml": "variables: {name: {distinct: true, default: {expr: run.environment}}}",
            "schemas/jobs/j.yaml": "",
            "schemas/jobs/k.yaml": "uses: [db]",
            "environments/Dev/jobs/j.yaml": "db.name: ledger",
            "environments/Prod/jobs/k.yaml": "db.name: ledger",
        }
    )
    new = old.edited({"schemas/jobs/j.yaml": b'variables: {url: {default: {template: "x/${db.name}"}}}'})
    assert errors(validate(old)) == []
    assert {problem.code for problem in errors(affected_by_edit(old, new).problems(ENVIRONMENTS))} == {"not-distinct"}


def test_a_group_that_begins_to_read_a_distinct_variable_through_a_jobs_override_is_checked_against_other_jobs():
    old = snapshot(
        {
            "schemas/db.yaml": "variables: {name: {distinct: true, default: {expr: run.environment}}}",
            "schemas/front.yaml": "variables: {x: {default: one}}",
            "schemas/middle.yaml": "variables: {y: {default: two}}",
            "schemas/jobs/j.yaml": "uses: [front]",
            "schemas/jobs/k.yaml": "uses: [db]",
            "environments/Dev/jobs/j.yaml": "middle.y: {expr: db.name}\ndb.name: ledger",
            "environments/Prod/jobs/k.yaml": "db.name: ledger",
        }
    )
    new = old.edited({"schemas/front.yaml": b"variables: {x: {default: {expr: middle.y}}}"})
    assert errors(validate(old)) == []
    assert [p.code for p in errors(affected_by_edit(old, new).problems(ENVIRONMENTS))] == ["not-distinct"] * 2


@pytest.mark.parametrize(
    ("default", "override"),
    [
        pytest.param("{expr: \"run.job == 'j' ? 'ledger' : run.environment\"}", "", id="computed-from-the-job"),
        pytest.param("{expr: run.environment}", "db.name: ledger", id="overridden"),
        pytest.param("{expr: site.name}", "site.name: ledger", id="input-overridden"),
    ],
)
def test_a_job_that_begins_to_use_a_distinct_variable_is_checked_against_other_jobs(default, override):
    old = snapshot(
        {
            "schemas/db.yaml": f"variables: {{name: {{distinct: true, default: {default}}}}}",
            "schemas/site.yaml": "variables: {name: {default: {expr: run.environment}}}",
            "schemas/jobs/j.yaml": "environments: [Dev]",
            "schemas/jobs/k.yaml": "uses: [db]",
            "environments/Dev/jobs/j.yaml": override,
            "environments/Prod/jobs/k.yaml": "db.name: ledger",
        }
    )
    new = old.edited({"schemas/jobs/j.yaml": b"environments: [Dev]\nuses: [db]"})
    assert errors(validate(old)) == []
    assert {problem.code for problem in errors(affected_by_edit(old, new).problems())} == {"not-distinct"}


@pytest.mark.parametrize("schema", ["schemas/db.yaml", "schemas/jobs/j.yaml"])
def test_a_new_customer_is_checked_against_other_customers_for_a_distinct_variable(schema):
    name = "{distinct: true, default: {expr: \"run.customer in ['p', 'q'] ? 'ledger' : run.environment\"}}"
    files = {"environments/Dev.yaml": "", "environments/Prod/customers/p.yaml": ""}
    old = snapshot(files | {schema: f"variables: {{name: {name}}}"})
    new = old.edited({"environments/Dev/customers/q.yaml": b""})
    assert errors(validate(old)) == []
    assert {problem.code for problem in errors(affected_by_edit(old, new).problems())} == {"not-distinct"}


@pytest.mark.parametrize("shared", [False, True])
def test_an_edit_of_a_job_or_a_customer_leaves_out_the_others(shared):
    files = with_folder(documents(), shared=shared)
    files["schemas/g7.yaml"] = files["schemas/g7.yaml"].replace("g7_host: {", "g7_host: {distinct: true, ")
    old, job = snapshot(files), files["schemas/jobs/job1.yaml"].replace("uses: [", "uses: [g7, ")
    for path, text, name in [
        ("schemas/jobs/extra.yaml", job, "extra"),
        ("schemas/jobs/job1.yaml", job, "job1"),
        ("environments/Test/jobs/job1.yaml", "g8.g8_port: 1", "job1"),
    ]:
        part = affected_by_edit(old, old.edited(encoded({path: text})))
        assert list(part.new.job_names) == [name]
        assert errors(part.problems()) == []
        assert len(part.whole._groups) < 20
    part = affected_by_edit(old, old.edited({"environments/Test/customers/extra.yaml": b""}))
    assert (len(part.new.job_names), part.new.customers("Test")) == (400, ["extra"])


def test_an_edited_job_is_checked_with_each_customers_name_and_overrides():
    old = snapshot(
        {
            "schemas/a.yaml": "variables: {tenant: {default: t}}",
            "schemas/b.yaml": "variables: {x: {default: x}}",
            "environments/Prod/customers/p.yaml": "a.tenant: '7'",
            "environments/Prod/customers/q.yaml": "b.x: '7'",
            "environments/Prod/customers/r7.yaml": "b.x: z",
        }
    )
    job = b"variables: {folder: {pattern: '[a-z]+', default: {template: '${a.tenant}${run.customer}'}}}"
    new = old.edited({"schemas/jobs/j.yaml": job})
    found = affected_by_edit(old, new).problems()
    assert len(found) == 2
    assert set(found) == set(validate(new))


def test_an_override_that_only_another_customer_reads_is_not_reported_as_unused():
    old = snapshot(
        {
            "schemas/a.yaml": "variables: {x: {default: x}, y: {default: y}}",
            "schemas/jobs/j.yaml": "uses: [a.x]",
            "environments/Prod/jobs/j.yaml": "a.y: z",
            "environments/Prod/customers/p.yaml": "a.x: {expr: a.y}",
        }
    )
    new = old.edited({"environments/Prod/customers/q.yaml": b"a.x: q"})
    assert affected_by_edit(old, new).problems() == validate(new) == []


def test_an_edit_of_one_value_parses_few_documents():
    old = snapshot(documents())
    new = old.edited(encoded({"environments/Test/g7.yaml": "g7_host: h\ng7_user: u\n"}))
    part = affected_by_edit(old, new)
    assert list(part.new.group_names) == ["g7"]
    assert part.problems(["Test"]) == []
    assert compare(part.old, part.new).jobs == compare(Snapshot(old.documents), Snapshot(new.documents)).jobs
    assert len(new._jobs) < 50


@pytest.mark.parametrize(
    "written",
    [
        pytest.param(b'{template: "${\\x61.x}"}', id="escaped"),
        pytest.param(b'{expr: "\\na.x"}', id="after-an-escaped-line-end"),
        pytest.param(b"{expr: 2-a.x}", id="after-a-minus"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_name_is_followed_however_it_is_escaped_or_encoded(written, encoding):
    old = Snapshot(
        InMemory(
            {
                "schemas/a.yaml": b"variables: {x: {type: int, default: 1}}",
                "schemas/b.yaml": b"variables: {y: {type: int}}",
                "environments/Prod/b.yaml": f"y: {written.decode()}".encode(encoding),
            }
        )
    )
    part = affected_by_edit(old, old.edited({"environments/Prod/a.yaml": b"x: 5"}))
    assert [change.variable for change in compare(part.old, part.new).changes] == ["a.x", "b.y"]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        pytest.param("environments/Prod/a.yaml", "duplicate-file", id="second-extension"),
        pytest.param("environments/PROD/a.yaml", "duplicate-environment", id="other-letter-case"),
        pytest.param("environments/Prod/aa.yaml", "unknown-group", id="misspelt-group"),
        pytest.param("environments/Prod/job/j.yaml", "stray-folder", id="misspelt-folder"),
        pytest.param("environments/Prod/customers/p/k.yaml", "unknown-job", id="misspelt-job"),
        pytest.param("schemas/run.yaml", "bad-name", id="reserved-name"),
    ],
)
def test_a_document_out_of_place_is_an_error(path, code):
    old = snapshot({"schemas/a.yaml": "variables: {x: {default: 1}}", "environments/Prod/a.yml": ""})
    assert code in {p.code for p in affected_by_edit(old, old.edited({path: b""})).problems(["Prod"])}
