"""Values that arrive at run time: OS variables, files, loaded files and --set."""

import pytest

from tests.support.workspaces import codes, context, one_group, problems, refused, values

row = pytest.param


@pytest.mark.parametrize(
    ("options", "written", "environ", "expected"),
    [
        row("type: int", "{env: X}", {"X": "010"}, 10, id="typed-by-the-schema"),
        row("", "{env: X, default: d}", {}, "d", id="unset-takes-the-default"),
        row("", "{env: X, default: d}", {"X": ""}, "", id="empty-is-a-value"),
        row("required: false", "{env: X}", {}, None, id="optional-and-unset"),
        row("", "{env: X}", {"X": "${x}"}, "${x}", id="never-expanded"),
    ],
)
def test_os_variable(options, written, environ, expected):
    assert values(one_group(f"x: {{{options}}}", f"x: {written}"), environ=environ) == {"x": expected}


def test_an_unset_variable_is_placed_at_its_reference_but_validation_reads_none():
    files = one_group("x: {}\ny: {}", "y: {template: '${env:Y}'}\nx: {env: X}")

    assert [(p.code, p.line, p.variable) for p in refused(files)] == [("env-unset", 1, "g.y"), ("env-unset", 2, "g.x")]
    assert problems(files) == []


def test_a_reference_that_lost_is_never_read_nor_is_what_only_it_needed():
    files = one_group("a: {default: {file: /no/such}}\nb: {default: {template: '${a}'}}")
    files["schemas/jobs/j.yaml"] = "uses: [g.b]"

    assert values(files, job="j", sets={"b": "x"}) == {"b": "x"}


def test_a_parameter_is_needed_at_run_time_only_and_anything_else_in_the_files():
    files = one_group("p: {parameter: true}\nq: {}")

    assert [(p.code, p.variable) for p in problems(files)] == [("missing-value", "g.q")]
    assert [(p.code, p.hint) for p in refused(files, sets={"q": ""})] == [
        ("missing-parameter", "Give it with --set p=VALUE.")
    ]


def test_set_is_literal_text_typed_and_checked_like_any_other():
    files = one_group("s: {}\nn: {type: int, max: 9, required: false}")

    assert values(files, sets={"s": "{env: HOME} ${n}", "n": "08"}) == {"n": 8, "s": "{env: HOME} ${n}"}
    assert values(files, sets={"s": "null", "n": ""}) == {"n": None, "s": "null"}
    assert codes(refused(files, sets={"s": "", "n": "10"})) == ["above-max"]


def test_a_locked_value_cannot_be_changed_directly_or_through_its_inputs():
    files = one_group("""
        host: {default: h}
        day: {parameter: true}
        url: {locked: true, default: {template: '${host}/${day}'}}
    """)

    assert values(files, sets={"day": "1"})["url"] == "h/1"
    assert codes(refused(files, sets={"day": "1", "url": "x", "host": "x"})) == ["locked", "locked"]


class TestImplicitLoad:
    @pytest.fixture(autouse=True)
    def directory(self, tmp_path):
        self.file = tmp_path / "systemValueContext.txt"
        self.environ = {"TALEND_CONTEXT_DIRECTORY": str(tmp_path)}

    def files(self, optional="true", options=""):
        path = "${env:TALEND_CONTEXT_DIRECTORY}/systemValueContext.txt"
        return one_group(f"host: {{default: h, {options}}}\nn: {{type: int, default: 1}}") | {
            "environments/Dev.yaml": f"load:\n  - file: '{path}'\n    optional: {optional}",
            "environments/Child.yaml": "extends: Dev",
            "schemas/jobs/on.yaml": "uses: [g]",
            "schemas/jobs/off.yaml": "uses: [g]\nload: false",
            "schemas/jobs/own.yaml": "uses: [g]\nload: [{file: own.txt, separator: '|'}]",
            "schemas/jobs/prefixed.yaml": "uses: [{group: g, prefix: g_}]",
        }

    def test_it_is_on_for_an_environment_and_off_or_replaced_for_a_job(self, tmp_path):
        self.file.write_text("host;loaded\nn;2\n")
        (tmp_path / "own.txt").write_text("host|own\n")
        found = {
            job: values(self.files(), job=job, environ=self.environ, folder=tmp_path) for job in ("on", "off", "own")
        }

        assert found == {"on": {"host": "loaded", "n": 2}, "off": {"host": "h", "n": 1}, "own": {"host": "own", "n": 1}}

    def test_a_child_environment_does_not_load_its_parents_file(self):
        self.file.write_text("host;loaded\n")

        assert values(self.files(), "Child", environ=self.environ)["host"] == "h"

    def test_set_beats_it(self):
        self.file.write_text("host=loaded\n")

        assert values(self.files(), environ=self.environ, sets={"host": "set"})["host"] == "set"

    def test_optional_forgives_a_missing_file_but_never_an_unset_variable(self):
        assert values(self.files(), environ=self.environ)["host"] == "h"
        assert codes(refused(self.files("false"), environ=self.environ)) == ["file-missing"]
        assert [(p.file, p.line) for p in refused(self.files())] == [("environments/Dev.yaml", 2)]

    def test_a_name_meant_for_another_job_is_a_warning_and_changes_nothing(self):
        self.file.write_text("host=other\ng_n=3\n")

        found = context(self.files(), job="prefixed", environ=self.environ)

        assert {name: value.reveal() for name, value in found.values.items()} == {"g_host": "h", "g_n": 3}
        assert [(p.warning, "host" in p.message) for p in found.warnings] == [(True, True)]

    def test_its_values_are_checked_at_their_own_line(self):
        self.file.write_text("host=x\n\nn=many\n")

        found = refused(self.files(options="locked: true"), environ=self.environ)

        assert [(p.code, p.file, p.line) for p in found] == [
            ("locked", str(self.file), 1),
            ("wrong-type", str(self.file), 3),
        ]

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
    def test_it_reads_as_windows_saved_it(self, encoding):
        self.file.write_bytes("host;Zürich €\r\n\r\n n ;2\r\n".encode(encoding))

        assert values(self.files(), environ=self.environ) == {"host": "Zürich €", "n": 2}

    def test_it_does_not_reach_what_a_job_only_computes_from(self):
        self.file.write_text("host=other\n")
        job = {"schemas/jobs/j.yaml": "variables: {url: {default: {template: '//${g.host}'}}}"}

        assert values(self.files() | job, job="j", environ=self.environ) == {"url": "//h"}

    def test_the_tail_of_a_wrapped_secret_is_not_shown_as_a_name(self):
        self.file.write_text("host=AAAA\nc2VjcmV0==\n")

        assert [p.message for p in context(self.files(), environ=self.environ).warnings] == [
            "Not in this context, and so ignored: line 2."
        ]
