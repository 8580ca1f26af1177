"""Reading documents however they were saved, and reporting the invalid ones."""

import pytest

from configsvc.documents.contents import InMemory
from configsvc.documents.layout import Layout
from tests.support.workspaces import codes, one_group, problems, refused, values

row = pytest.param
TEXT = "city: Zürich  \n\n  # where\nport :  5432\n"


@pytest.mark.parametrize(
    "content",
    [
        row(TEXT.replace("\n", "\r\n").encode(), id="windows-line-ends"),
        row(TEXT.replace("\n", "\r").encode(), id="old-mac-line-ends"),
        row(TEXT.encode("utf-8-sig"), id="byte-order-mark"),
        row(TEXT.encode("utf-16"), id="powershell-redirect"),
        row(("\ufeff" + TEXT).encode("utf-16-be"), id="utf-16-big-endian"),
        row(f"---\n{TEXT}---\n".encode(), id="between-document-markers"),
        row(TEXT.replace(": ", ":\t").rstrip().encode(), id="tab-after-colon-and-no-last-line-end"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert values(one_group("city: {}\nport: {type: port}", content)) == {"city": "Zürich", "port": 5432}


def test_yml_works_like_yaml_and_other_files_are_left_alone():
    files = {"schemas/g.yml": "variables: {a: {}}", "environments/Dev/g.YAML": "a: x", "environments/Dev/notes.md": "["}

    assert (values(files), problems(files)) == ({"a": "x"}, [])


def test_anchors_and_merges_share_declarations():
    files = one_group("a: &number {type: int, default: 1}\nb: *number\nc: {<<: *number, default: 3}")

    assert values(files) == {"a": 1, "b": 1, "c": 3}


@pytest.mark.parametrize(
    ("text", "code", "line", "said"),
    [
        row("a: 1\na: 2", "duplicate-key", 2, "first on line 1", id="key-given-twice"),
        row("<<: {a: 1}\n<<: {a: 2}", "merged-twice", 2, "[*first, *second]", id="merge-given-twice"),
        row("a: !!str 1", "yaml-tag", 1, "quotes", id="tag"),
        row("a: !!python/object/apply:os.getcwd x", "yaml-tag", 1, "not used", id="python-tag"),
        row("a: &x", "bad-yaml", 1, "quotes", id="starts-with-ampersand"),
        row("a: *x", "bad-yaml", 1, "quotes", id="starts-with-star"),
        row("a: &x [*x]", "bad-yaml", 1, "alias", id="alias-of-itself"),
        row("#\na: {template: ${b}/x}", "bad-yaml", 2, "quote", id="template-without-quotes"),
        row("a: {template: x,y}", "bad-value", 1, "comma", id="comma-inside-braces"),
        row('a: "C:\\users"', "bad-yaml", 1, "single quotes", id="windows-path-in-double-quotes"),
        row("a:\n\t- x", "bad-yaml", 2, "tabs", id="indented-with-a-tab"),
        row("a: x\n---\na: y", "bad-yaml", 3, "second", id="two-documents"),
        row("host: h\na:\xa0x\n", "bad-yaml", 2, "no-break space", id="pasted-from-a-web-page"),
        row("a: {vault:s/p#k}", "bad-value", 1, "space after", id="no-space-after-the-kind"),
        row("a: {file: '%APPDATA%/x'}", "bad-template", 1, "${env:APPDATA}", id="windows-variable-in-a-path"),
        row("a: {expr: true and false}", "bad-expression", 1, "&&", id="python-operator"),
        row("a=x", "bad-shape", 1, "name: value", id="written-as-properties"),
        row("#\na: é".encode("cp1252"), "bad-encoding", 2, "UTF-8", id="windows-code-page"),
        row("a: x\nhots: y", "unknown-variable", 2, '"host"', id="misspelt-variable"),
        row("a: {valt: s/p#k}", "unknown-key", 1, '"vault"', id="misspelt-kind"),
        row("a: {env: A, defualt: x}", "unknown-key", 1, '"default"', id="misspelt-option"),
        row("a: {env: A, file: b}", "bad-value", 1, "one kind", id="two-kinds"),
        row("a: {env: $A}", "bad-value", 1, "OS variable", id="dollar-before-a-name"),
        row("a: {env: A, default: }", "empty-option", 1, "no value", id="default-without-a-value"),
        row("a: {vault: s/p#k, version: 0}", "bad-value", 1, "from 1", id="version-zero-means-latest"),
        row('a: {file: "${host}/x"}', "bad-template", 1, "${env:host}", id="variable-in-a-path"),
        row('a: {template: "${host"}', "bad-template", 1, "not closed", id="unclosed-brace"),
        row('a: {template: "${host:-x}"}', "bad-template", 1, "not a name", id="shell-default"),
        row('a: {template: "${hots}"}', "unknown-variable", 1, '"host"', id="misspelt-in-a-template"),
        row('a: {expr: "g.hots"}', "unknown-variable", 1, '"g.host"', id="misspelt-in-an-expression"),
        row('a: {expr: "${host}"}', "bad-expression", 1, "name alone", id="template-in-an-expression"),
        row("a: ${host}/x", "unexpanded-name", 1, "{template:", id="forgot-the-template"),
        row("a: ${g.host}/x", "unexpanded-name", 1, "{literal:", id="forgot-it-with-a-group"),
    ],
)
def test_a_bad_values_file_names_its_line_and_the_cause(text, code, line, said):
    files = one_group("a: {required: false}\nhost: {default: h}", text)

    (problem,) = problems(files)
    assert (problem.code, problem.file, problem.line) == (code, "environments/Dev/g.yaml", line)
    assert said in problem.message + problem.hint
    assert codes(refused(files)) == [code]


@pytest.mark.parametrize(
    ("declaration", "code", "said"),
    [
        row("{type: integer}", "bad-schema", '"int"', id="misspelt-type"),
        row("{type: float}", "bad-schema", "type: decimal", id="another-tools-word"),
        row("{secert: true}", "unknown-key", '"secret"', id="misspelt-option"),
        row("{secret: }", "empty-option", "no value", id="option-without-a-value"),
        row("{default: }", "empty-option", "no value", id="default-without-a-value"),
        row("{description: host, port}", "unknown-key", "quotes", id="comma-in-a-description"),
        row("{secret: sure}", "bad-schema", "true or false", id="no-flag"),
        row("{min: 1}", "bad-schema", "min_length", id="min-of-a-string"),
        row("{type: int, max_length: 1}", "bad-schema", "min and max", id="length-of-a-number"),
        row("{type: int, min: 2, max: 1}", "bad-schema", "no value fits", id="min-above-max"),
        row("{type: int, choices: [a]}", "bad-schema", "whole number", id="choice-of-another-type"),
        row("{pattern: '(?=a)'}", "bad-schema", "RE2", id="look-ahead"),
        row("{type: date, format: dd/MM/yyyy}", "bad-schema", "%d/%m/%Y", id="java-date-pattern"),
        row("{items: int}", "bad-schema", "list", id="items-without-a-list"),
        row("{locked: true, parameter: true}", "bad-schema", "run time", id="locked-parameter"),
        row("{environments: [Dve]}", "unknown-environment", '"Dev"', id="misspelt-environment"),
        row("{type: int, default: x}", "wrong-type", "whole number", id="bad-default-that-loses"),
        row("{type: decimal, default: {expr: '1.5'}}", "bad-expression", "doubles", id="decimal-from-cel"),
        row("string", "bad-shape", "{type: string}", id="type-alone"),
    ],
)
def test_a_bad_declaration_is_refused(declaration, code, said):
    found = [p for p in problems(one_group(f"a: {declaration}", "a: 1")) if p.file == "schemas/g.yaml"]

    assert [(p.code, p.line) for p in found] == [(code, 2)]
    assert said in found[0].message + found[0].hint


@pytest.mark.parametrize(
    ("path", "text", "code", "said"),
    [
        row("environments/Dev/hr-db.yaml", "", "unknown-group", '"hr_db"', id="misspelt-group-file"),
        row("environments/Dev/jobs/lod.yaml", "", "unknown-job", '"load"', id="misspelt-job-file"),
        row("environments/Dev/job/load.yaml", "", "stray-folder", '"jobs"', id="misspelt-folder"),
        row("environments/Dev/customers/acme/lod.yaml", "", "unknown-job", '"load"', id="misspelt-customer-job"),
        row("environments/Dev/hr_db.yml", "", "duplicate-file", "same document", id="both-extensions"),
        row("environments/Dev/hr_db.yaml.txt", "", "stray-file", "Rename", id="saved-by-notepad"),
        row("environments/DEV.yaml", "", "duplicate-environment", "letter case", id="environments-alike"),
        row("schemas/run.yaml", "", "bad-name", "run, job", id="reserved-group"),
        row("environments/Dev.yaml", "extends: Dev", "cycle", "Dev -> Dev", id="extends-itself"),
        row("environments/Dev.yaml", "extends: Prod", "unknown-environment", "Dev", id="unknown-parent"),
        row("environments/Dev.yaml", "extend: Dev", "unknown-key", '"extends"', id="misspelt-key"),
        row("schemas/jobs/load.yaml", "uses: [hr_bd]", "unknown-group", '"hr_db"', id="misspelt-use"),
        row("schemas/jobs/load.yaml", "uses: [hr_db.hots]", "unknown-variable", '"host"', id="misspelt-used-name"),
        row("environments/Dev/jobs/load.yaml", "hr_db: {host: x}", "unknown-variable", "hr_db.NAME", id="nested"),
        row("environments/Dev/jobs/load.yaml", "host: a\nhr_db.host: b", "duplicate-key", "twice", id="two-spellings"),
        row("environments/Dev/customers/acme.yaml", "host: x", "unknown-variable", "group.name", id="no-group"),
    ],
)
def test_a_mistake_that_would_lose_a_value_stops_validate_and_export(path, text, code, said):
    files = {
        "schemas/hr_db.yaml": "variables: {host: {default: h}}",
        "schemas/jobs/load.yaml": "uses: [hr_db]",
        "environments/Dev/hr_db.yaml": "",
        "environments/Dev/customers/acme.yaml": "",
        path: text,
    }

    (problem,) = problems(files)
    assert problem.code == code
    assert said in problem.message + problem.hint
    assert codes(refused(files, job="load", customer="acme")) == [code]


@pytest.mark.parametrize("broken", ["schemas/g.yaml", "environments/Dev/g.yaml"])
def test_an_unreadable_document_is_one_problem_not_one_for_each_variable(broken):
    files = one_group("a: {}\nb: {}", "a: 1\nb: 2") | {
        "schemas/h.yaml": 'variables: {c: {secret: true, default: {template: "${g.a}${env:X}"}}}',
        "schemas/jobs/j.yaml": "uses: [g, g.a]",
        "environments/Dev/jobs/j.yaml": "g.a: 3",
        broken: "a: [",
    }

    assert [(p.code, p.file) for p in problems(files)] == [("bad-yaml", broken)]


def test_an_emptied_schema_does_not_quietly_drop_its_group():
    assert codes(refused({"schemas/g.yaml": "", "environments/Dev/g.yaml": "a: 1"})) == ["unknown-variable"]


def test_a_wholly_renamed_group_gets_every_problem_but_not_endless_suggestions():
    schema = "\n".join(f"new_name{n}: {{default: x}}" for n in range(300))

    found = problems(one_group(schema, "".join(f"old_name{n}: x\n" for n in range(300))))

    assert codes(found) == ["unknown-variable"] * 300
    assert sum("Did you mean" in problem.hint for problem in found) == 100


def test_each_document_is_read_once_to_find_which_files_are_loaded():
    reads = []

    class Counting(InMemory):
        def read(self, path):
            reads.append(path)
            return super().read(path)

    jobs = [f"job {number}" for number in range(20)]
    files = {f"environments/Dev/jobs/{job}.json": b"{}" for job in jobs}
    files |= {f"schemas/jobs/{job}.yaml": f"load: environments/Dev/jobs/{job}.json".encode() for job in jobs}
    files["schemas/jobs/job 1.yaml"] = b""

    assert [problem.file for problem in Layout(Counting(files)).unread_files()] == ["environments/Dev/jobs/job 1.json"]
    assert len(reads) == len(jobs)
