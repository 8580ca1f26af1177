"""What is written for Kettle and Hop reaches a field exactly, through the file's reader and the substitution."""

import random

import pytest

from configsvc.formats.registry import format_for, write
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Refusal
from tests.support.awkward import AWKWARD, values_of
from tests.support.engines import VARIABLES_OF, as_fields, substituted


def is_refused(format, text):
    try:
        write(format, values_of({"a": text}))
    except Refusal:
        return True
    return False


@pytest.mark.parametrize("engine", ["kettle", "hop"])
def test_a_field_gets_every_value_back(engine, tmp_path):
    chance, pieces = random.Random(5), [*"$%{}[]\\ ,=é\n", "${A}", "%%A%%", "$[24]", "$[zz]", "\U0001f511"]
    data = {f"v{n}": "".join(chance.choices(pieces, k=chance.randrange(9))) for n in range(3000)}
    data |= {"A": "other"} | {name: text for name, text in AWKWARD.items() if "\0" not in text}
    data = {name: text for name, text in data.items() if engine == "hop" or not is_refused(engine, text)}
    (path := tmp_path / "file").write_bytes(write(engine, values_of(data)))

    variables = VARIABLES_OF[engine](path)

    assert path.read_bytes().isascii()
    assert as_fields(variables) == as_fields(variables, "%%", "%%") == data
    assert len(data) > 1000
    if engine == "kettle":  # Most releases substitute once more, while they load the file.
        assert as_fields({name: substituted(text, variables) for name, text in variables.items()}) == data


@pytest.mark.parametrize(
    ("engine", "name", "text"),
    [
        pytest.param("kettle", "a", "canary\0", id="nul"),
        pytest.param("kettle", "a}", "canary", id="brace-in-the-name"),
        pytest.param("hop", "%%a", "canary", id="percents-in-the-name"),
        pytest.param("kettle", "a", "Encrypted canary", id="clear-password-that-looks-encoded"),
        pytest.param("hop", "a", "AES2 canary", id="clear-password-that-looks-like-aes"),
        pytest.param("kettle", "a", "canary$[w0rd]!", id="hexadecimal-on-an-unknown-release"),
        pytest.param("kettle", "a", "canary${user.name}", id="reference-on-an-unknown-release"),
        pytest.param("talend-properties", "a", "", id="empty-password"),
        pytest.param("hop", "a", "#{canary}", id="resolver"),
    ],
)
def test_what_the_engine_would_misread_is_refused(engine, name, text):
    with pytest.raises(Refusal) as caught:
        write(engine, values_of({name: text}, secret=True))

    assert caught.value.problems[0].code.startswith("unwritable")
    assert "canary" not in repr(caught.value.problems)


def test_an_encoded_password_and_raw_text_pass_unchanged():
    assert write("kettle", values_of({"a": "Encrypted 2be9"}, secret=True)) == b"a=Encrypted 2be9\n"
    assert b'"#{a:b} ${c}"' in write("hop", values_of({"a": "#{a:b} ${c}"}), WriteOptions(raw=True))


def test_export_escapes_with_a_warning_unless_the_variable_is_raw(folder):
    schema = "variables: {text: {default: '${x'}, meant: {raw: true, default: '${y}'}, none: {required: false}}"
    folder.write({"schemas/g.yaml": schema, "environments/Dev.yaml": ""})

    result = folder.ok("export", "--env=Dev", "-o", "kettle.properties")

    assert folder.text("kettle.properties").startswith("meant=${y}\ntext=$[24]{x\n")
    assert "g.text" in result.err
    assert "g.meant" not in result.err
    assert folder.ok("export", "--env=Dev", "--format=kettle", "--raw").both == "meant=${y}\ntext=${x\n"
    assert format_for("Prod.Kettle.properties") == "kettle"


def test_separator_in_a_value_is_promised_only_to_the_implicit_load(folder):
    url = "jdbc:sqlserver://h:1433;databaseName=d"
    folder.write({"schemas/g.yaml": f"variables: {{url: {{default: '{url}'}}}}", "environments/Dev.yaml": ""})

    implicit = folder.ok("export", "--env=Dev", "--format=talend")
    delimited = folder.ok("export", "--env=Dev", "--format=talend-delimited", "--separator=|")

    assert (implicit.out, "talend-delimited" in implicit.err) == (f"url;{url}\n", True)
    assert delimited.both.rstrip("\n").split("|") == ["url", url]
    assert is_refused("talend-delimited", url)
