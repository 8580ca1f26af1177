"""A password inside a value that is not secret is masked wherever people read it, and jobs still get it."""

import pytest

from configsvc.model.definitions import MASK
from configsvc.model.passwords import masked_text, without_passwords

SCHEMA, VALUES = "schemas/db.yaml", "environments/Prod/db.yaml"
OPEN = {
    SCHEMA: """
        variables:
          url: {default: {literal: "ftp://u:leak-default@h"}}
          known: {default: {template: "${url}/in"}}
          unread: {default: {template: "${url}/${env:FOLDER}"}}
          fallback: {default: {env: UNSET, default: {literal: "Server=h;Password=leak-fallback"}}}
        """,
    VALUES: 'url: {literal: "ftp://u:leak-prod@h"}\n',
}
MENDED = {
    SCHEMA: """
        variables:
          pw: {secret: true, default: {env: PW}}
          url: {default: {template: "ftp://u:${pw}@h"}}
          known: {default: a}
          unread: {default: b}
          fallback: {default: c}
        """,
    VALUES: "",
}
REPORTS = [
    *(("diff", "@1", "@2", "--format", output) for output in ("table", "json", "markdown", "html")),
    ("show", "db", "--at", "1"),
    ("export", "--env", "Prod", "--at", "1"),
    ("explain", "known", "--env", "Prod", "--at", "1"),
    ("explain", "url", "--env", "Prod", "--at", "1", "--format", "json"),
    ("rollback", "1", "--dry-run"),
]


def test_no_report_shows_a_password_that_a_template_has_replaced(folder, monkeypatch):
    monkeypatch.setenv("FOLDER", "in")
    for files in (OPEN, MENDED):
        folder.write(files)
        folder.ok("push", "-m", "Change")

    texts = {report: folder.ok(*report).out for report in REPORTS}

    assert [report for report, text in texts.items() if "leak" in text] == []
    assert f"ftp://u:{MASK}@h/in" in texts["export", "--env", "Prod", "--at", "1"]
    assert folder.ok("get", "url", "--env", "Prod", "--at", "1").out == "ftp://u:leak-prod@h\n"
    assert "leak-prod" in folder.ok("export", "--env", "Prod", "--at", "1", "--reveal").out


def test_a_change_of_only_the_password_is_still_a_change(folder):
    folder.write(OPEN)
    folder.ok("push", "-m", "Start")
    folder.write({VALUES: 'url: {literal: "ftp://u:leak-new@h"}\n'})

    text = folder.ok("diff").out

    assert [name for name in ("db.url", "db.known", "db.unread") if f"~ {name}" not in text] == []
    assert "leak" not in text


def test_the_table_masks_a_password_in_an_os_variable(folder, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://u:leak@h/d")
    folder.write({SCHEMA: "variables: {url: {}}", VALUES: "url: {env: DATABASE_URL}"})
    assert f"postgresql://u:{MASK}@h/d" in folder.ok("export", "--env", "Prod").out


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("${é}/ü ftp://u:pw@${host} --password pw2 -v", f"${{é}}/ü ftp://u:{MASK}@${{host}} --password {MASK} -v"),
        ("jdbc:oracle:thin:scott/tiger@db:1521/x", f"jdbc:oracle:thin:scott/{MASK}@db:1521/x"),
        ("Server=h; Password=a b;Uid=u", f"Server=h; Password={MASK};Uid=u"),
        ("ftp://u:${pw}@h", "ftp://u:${pw}@h"),
        (
            "-----BEGIN PRIVATE KEY-----\nabc\ndef\n-----END PRIVATE KEY-----",
            f"-----BEGIN PRIVATE KEY-----\n{MASK}\n-----END PRIVATE KEY-----",
        ),
    ],
)
def test_only_the_password_is_masked(text, masked):
    assert masked_text(text) == masked


def test_a_password_in_json_is_masked():
    assert without_passwords([{"user": "u", "password": "pw", "n": 1}]) == [{"user": "u", "password": MASK, "n": 1}]


def test_a_job_gets_a_password_inside_a_value_and_its_output_masks_it(folder):
    folder.write({SCHEMA: "variables: {url: {}}", VALUES: OPEN[VALUES]})

    result = folder.spawn("run", "--env", "Prod", "--", "sh", "-c", 'echo "$url" | tee got')

    assert (result.out, folder.text("got")) == (f"ftp://u:{MASK}@h\n", "ftp://u:leak-prod@h\n")
