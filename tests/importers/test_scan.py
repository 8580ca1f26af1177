"""`ctx scan` finds what jobs use, and `--add` invents no value."""

from xml.sax.saxutils import quoteattr

import pytest

from tests.support.shared import shared


@pytest.fixture
def estate(folder):
    return folder.write(
        {
            "schemas/db.yaml": "variables: {host: {default: h}, port: {default: 1}, idle: {default: i}}",
            "schemas/ftp.yaml": "variables: {port: {default: 2}, folder: {default: f}}",
            "environments/Prod.yaml": "",
        }
    )


def talend_job(code, more=""):
    node = f'<node><elementParameter name="CODE" value={quoteattr(code)}/></node>'
    return f'<t:ProcessType xmlns:t="talend">{node}{more}</t:ProcessType>'


def test_talend_code_is_read_as_java(estate):
    code = """a = context.host + "context.txt" + context.getProperty("region") + '"' + context.folder;
        // context.commented
        context.counter = 1; print(context.counter); context.synchronizeContext(); other.context.x; context.flag == 1"""
    off = '<node><elementParameter name="ACTIVATE" value="false"/><elementParameter value="context.off"/></node>'
    own = '<context name="Default"><contextParameter name="folder" value="mine"/></context>'
    estate.write({"p/load_0.2.item": talend_job(code, off + own), "p/load_0.1.item": talend_job("context.old")})
    tree = estate.tree()

    (job,) = estate.ok("scan", "p", "--format=json").json["jobs"]

    assert (job["job"], job["uses"], job["variables"]) == ("load", ["db.host"], ["region", "folder", "flag"])
    assert estate.tree() == tree


def test_adding_keeps_the_workspace_valid_and_invents_nothing(estate):
    sets = "<step><type>SetVariable</type><fields><field><variable_name>made</variable_name></field></fields></step>"
    uses = "<step><sql>${host} %%region%% ${made} ${Internal.Step.Name} ${java.io.tmpdir} ${api_token}</sql></step>"
    note = "<notepads><a>${note}</a></notepads>"
    declared = "<info><parameters><parameter><name>day</name></parameter></parameters></info>"
    estate.write(
        {
            "etl/load.ktr": f"<transformation>{declared}{note}{sets}{uses}</transformation>",
            "etl/send.hwf": "<workflow><actions><action><a>${port}</a></action></actions></workflow>",
            "schemas/jobs/load.yaml": "# Kept\nuses: [ftp.folder]\n",
        }
    )

    found = estate.ok("scan", "etl", "--add", "--format=json").json

    estate.ok("validate")
    load, send = found["jobs"]
    assert (load["unused"], send["ambiguous"], found["unused"]) == (
        ["ftp.folder"],
        {"port": ["db", "ftp"]},
        ["db.idle"],
    )
    assert "region" in estate.run("export", "--env=Prod", "--job=load").err
    given = ("export", "--env=Prod", "--job=load", "--set=region=r", "--set=api_token=t", "--mask", "--format=json")
    assert estate.ok(*given).json == {"api_token": "********", "day": None, "folder": "f", "host": "h", "region": "r"}
    assert estate.text("schemas/jobs/load.yaml").startswith("# Kept\n")
    assert estate.ok("scan", "etl", "--add", "--format=json").json["files"] == []
    assert "port (db or ftp)" in estate.ok("scan", "etl").out


def test_a_connection_that_no_step_uses_needs_nothing(estate):
    connections = "".join(f"<connection><name>{n}</name><server>${{{n}_host}}</server></connection>" for n in "ab")
    estate.write({"load.ktr": f"<transformation>{connections}<step><connection>b</connection></step></transformation>"})

    assert estate.ok("scan", "load.ktr", "--format=json").json["jobs"][0]["variables"] == ["b_host"]


def test_a_folder_without_jobs_is_refused(estate):
    assert "no job" in estate.run("scan", "schemas").err


@pytest.mark.parametrize("samples", ["talend/build-7.2", "talend/implicit-8.0", "pentaho", "hop"])
def test_real_jobs_can_be_added(estate, samples):
    assert estate.ok("scan", shared(f"samples/{samples}"), "--add", "--format=json").json["files"]
    estate.ok("validate")


def unused_by(estate, job, uses="[db]"):
    estate.write(
        {
            "schemas/db.yaml": "variables: {host: {default: h}, idle: {default: i}, pw: {secret: true}}",
            "environments/Prod/db.yaml": "pw: {env: PW}",
            "schemas/jobs/load.yaml": f"uses: {uses}",
            "p/load_0.1.item": job,
        }
    )
    return estate.ok("scan", "p", "--format=json").json["jobs"][0]["unused"]


def password_field(value, part="node"):
    return f'<{part}><elementParameter field="PASSWORD" name="PASS" value={quoteattr(value)}/></{part}>'


@pytest.mark.parametrize(
    ("code", "more", "unused"),
    [
        pytest.param("", password_field("enc:system.encryption.key.v1:QUJD"), ["db.idle"], id="encrypted-field"),
        pytest.param("", password_field("QUJDREVGR0g="), ["db.idle"], id="encrypted-by-an-old-studio"),
        pytest.param("", password_field('"literal"'), ["db.idle", "db.pw"], id="clear-field"),
        pytest.param("", password_field("QUJDREVGR0g=", "parameters"), ["db.idle", "db.pw"], id="setting-that-is-off"),
        pytest.param("", '<node componentName="tContextDump"/>', [], id="dump"),
        pytest.param('context.getProperty("i" + rest)', "", [], id="computed-name"),
    ],
)
def test_what_a_talend_job_may_use_unseen_is_not_called_unused(estate, code, more, unused):
    assert unused_by(estate, talend_job(f"context.host; {code}", more)) == unused


def test_a_job_needs_the_passwords_that_it_holds_copies_of_beside_an_encrypted_field(estate):
    copy = '<context name="Default"><contextParameter name="pw" repositoryContextId="db"/></context>'
    job = talend_job("context.host", copy + password_field("enc:system.encryption.key.v1:QUJD"))

    assert unused_by(estate, job, "[db.host, db.idle]") == []
    found = estate.ok("scan", "p", "--format=json").json
    assert found["jobs"][0]["uses"] == ["db.pw"]
    assert "db.pw" not in found["unused"]


def test_a_variable_that_kettle_expands_inside_another_is_used(estate):
    estate.write(
        {
            "schemas/k.yaml": "variables: {OUT: {raw: true, default: {literal: '%%DIR%%/x'}}, DIR: {default: d}}",
            "schemas/jobs/load.yaml": "uses: [k, db.idle]",
            "load.ktr": "<transformation><step><a>%%OUT%%</a></step></transformation>",
        }
    )

    assert estate.ok("scan", "load.ktr", "--format=json").json["jobs"][0]["unused"] == ["db.idle"]


def test_a_copy_under_poms_is_not_a_second_job(estate):
    estate.write({f"p/{place}/load_0.1.item": talend_job("context.host") for place in ("process", "poms/jobs/load")})

    assert [job["job"] for job in estate.ok("scan", "p", "--format=json").json["jobs"]] == ["load"]
