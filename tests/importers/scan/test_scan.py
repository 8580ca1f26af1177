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
