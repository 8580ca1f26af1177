"""After an import, an export gives the engine what the source gave it."""

import json

import pytest

from tests.support.engines import VARIABLES_OF, as_fields, hop_variables
from tests.support.java import java_properties
from tests.support.shared import shared

AT_RUN_TIME = {"Internal.Job.Filename.Directory": "/jobs", "REGION": "emea"}


def exported(folder, engine, *selection, env=None):
    folder.ok("export", *selection, "--format", engine, "-o", "out", env=env)
    return VARIABLES_OF[engine](folder.root / "out")


def flow(root, parameters=None, body=""):
    declared = "".join(
        f"<parameter><name>{name}</name><default_value>{default}</default_value></parameter>"
        for name, default in (parameters or {}).items()
    )
    block = f"<parameters>{declared}</parameters>"
    return f"<{root}>{block if root in ('job', 'workflow') else f'<info>{block}</info>'}{body}</{root}>"


def environment_file(**values):
    return json.dumps({"variables": [{"name": name, "value": value} for name, value in values.items()]})


def test_kettle_gets_the_same_values_back(folder):
    text = (
        b"HOME=C:\\\\etl\nIN=${HOME}/in$\nPORT=5432\ndb.url=h:${PORT}\nLOG=${Internal.Job.Filename.Directory}/${HOME}\n"
        b"OLD=${LOG}/old\nHEX=$[41]\nSHARE=50%% off\nCITY=Z\xfcrich\nSAVED=Z\xc3\xbcrich\n"
        b"ZIP=007\nNONE=\nA_PWD=${REGION}\n"
    )
    folder.write({"kettle.properties": text})

    result = folder.ok("import", "kettle", "kettle.properties", "--env=Prod")

    before, after = java_properties(folder.root / "kettle.properties"), exported(folder, "kettle", "--env=Prod")
    assert as_fields(after, given=AT_RUN_TIME) == as_fields(before, given=AT_RUN_TIME)
    assert after["IN"] == "C:\\etl/in$"
    assert "UTF-8" in result.both
    tree = folder.tree()
    folder.ok("import", "kettle", "kettle.properties", "--env=Prod")
    assert folder.tree() == tree
    folder.ok("diff", "Prod", "file:kettle.properties", "--exit-code")


def test_an_encoded_password_is_a_secret_that_passes_unchanged(folder):
    folder.write({"kettle.properties": "LOGIN=Encrypted 2be98afc\nKETTLE_JNDI_ROOT=\nA=1\nB=%%A%%\n"})

    result = folder.ok("import", "kettle", "kettle.properties")

    written = folder.text("environments/Default/kettle.yaml")
    assert "2be98afc" not in written + result.both
    assert "KETTLE_JNDI_ROOT" in result.both
    name = written.partition("{env: ")[2].partition("}")[0]
    after = exported(folder, "kettle", "--env=Default", env={name: "Encrypted 2be98afc"})
    assert after == {"LOGIN": "Encrypted 2be98afc", "A": "1", "B": "%%A%%"}


def test_a_job_gets_its_parameters_and_what_the_flows_below_it_mention(folder):
    child = "<entries><entry><type>TRANS</type><filename>${Internal.Job.Filename.Directory}/Load.ktr</filename>"
    passed = "<parameters><parameter><name>PASSED</name><value>1</value></parameter></parameters></entry></entries>"
    folder.write(
        {
            "etl/prod/.kettle/kettle.properties": "HOST=p\nDAY=file\nOUT=/out/${DAY}\nIDLE=1\nKETTLE_LOG_SIZE_LIMIT=5",
            "etl/test/.kettle/kettle.properties": "HOST=t\nDAY=file\nOUT=/out/${DAY}\nIDLE=1\n",
            "etl/main.kjb": flow("job", {"DAY": "today", "EMPTY": ""}, child + passed),
            "etl/Load.ktr": flow("transformation", body="<step><a>&#x24;&#x7b;HOST&#x7d; %%OUT%%</a></step>"),
            "etl/any.kjb": flow(
                "job", body="<entries><entry><type>JOB</type><filename>${X}</filename></entry></entries>"
            ),
        }
    )

    folder.ok("import", "kettle", "etl")

    folder.ok("validate")
    assert as_fields(exported(folder, "kettle", "--env=prod", "--job=main")) == {
        "DAY": "today",
        "EMPTY": "",
        "HOST": "p",
        "OUT": "/out/today",
        "KETTLE_LOG_SIZE_LIMIT": "5",
    }
    assert "IDLE" in folder.ok("export", "--env=test", "--job=any").out


def test_percent_references_give_what_kettle_gives_either_way(folder):
    folder.write({"kettle.properties": "B=b\nA=%%B%%/x\nC=${A}/y\n"}).ok("import", "kettle", "kettle.properties")

    before, after = java_properties(folder.root / "kettle.properties"), exported(folder, "kettle", "--env=Default")

    assert as_fields(after) == as_fields(before)
    assert as_fields(after, "%%", "%%") == as_fields(before, "%%", "%%")


@pytest.mark.parametrize(
    ("entry", "names"),
    [
        pytest.param("<insertScript>Y</insertScript><script>x $A %B% $HOME</script>", "AB", id="inline"),
        pytest.param("<filename>/opt/load.sh</filename>", "ABC", id="script-file"),
    ],
)
def test_a_job_gets_what_its_shell_entries_read(folder, entry, names):
    job = flow("job", body=f"<entries><entry><type>SHELL</type>{entry}</entry></entries>")
    folder.write({"s/kettle.properties": "A=1\nB=2\nC=3\n", "s/j.kjb": job}).ok("import", "kettle", "s")

    assert list(folder.ok("export", "--env=Default", "--job=j", "--format=json").json) == list(names)


def test_flows_that_run_each_other_share_their_needs(folder):
    entry = "<entries><entry><type>JOB</type><filename>j{}.kjb</filename><a>${{V{}}}</a></entry></entries>"
    folder.write({f"s/j{n}.kjb": flow("job", body=entry.format((n + 1) % 3, n)) for n in range(3)})
    folder.write({"s/kettle.properties": "V0=0\nV1=1\nV2=2\nIDLE=1\n"}).ok("import", "kettle", "s")

    for n in range(3):
        assert list(folder.ok("export", "--env=Default", f"--job=j{n}", "--format=json").json) == ["V0", "V1", "V2"]


def test_hops_variables_may_come_late_in_the_file(folder):
    late = json.dumps({"description": "x" * 5000, "variables": [{"name": "A", "value": "1"}]})
    folder.write({"p/dev.json": late}).ok("import", "hop", "p")

    assert exported(folder, "hop", "--env=dev") == {"A": "1"}


def test_a_cycle_stays_for_the_engine(folder):
    folder.write({"kettle.properties": "A=${B}\nB=${A}\nC=${C}\n"}).ok("import", "kettle", "kettle.properties")

    assert folder.ok("export", "--env=Default", "--format=kettle").out == "A=${B}\nB=${A}\nC=${C}\n"


def test_hop_applies_its_files_in_order_and_keeps_resolvers(folder):
    registered = {"name": "Live", "configurationFiles": ["/opt/x/conf/base.json", "${PROJECT_HOME}/conf/live.json"]}
    folder.write(
        {
            "p/hop-config.json": json.dumps({"projectsConfig": {"lifecycleEnvironments": [registered]}}),
            "p/project-config.json": f'{{"config": {environment_file(OWN="project")}}}',
            "p/conf/base.json": environment_file(HOST="base", GONE="x", OWN="file", DAY="monday"),
            "p/conf/live.json": environment_file(HOST="live", GONE=None, DB_PASSWORD="#{vault:secret/hop:password}"),
            "p/metadata/rdbms/db.json": '{"hostname": "${HOST}", "password": "${DB_PASSWORD}"}',
            "p/load.hpl": flow("pipeline", {"DAY": "today", "N": "1"}, "<transform><a>${OWN}</a></transform>"),
        }
    )

    folder.ok("import", "hop", "p")

    assert exported(folder, "hop", "--env=Live", "--job=load") == {
        "DAY": "monday",
        "DB_PASSWORD": "#{vault:secret/hop:password}",
        "HOST": "live",
        "N": "1",
        "OWN": "project",
    }


@pytest.mark.parametrize(
    ("kind", "files", "message"),
    [
        pytest.param("kettle", {"s/kettle.properties": "A=C:\\users\n"}, "hexadecimal", id="windows-path"),
        pytest.param("kettle", {"s/a.ktr": "<transformation>"}, "well-formed", id="cut-off-file"),
        pytest.param("kettle", {"s/readme.txt": "x"}, "no variables", id="wrong-folder"),
        pytest.param("hop", {"s/a.json": '{"variables": [}'}, "JSON", id="broken-environment-file"),
    ],
)
def test_a_bad_source_writes_nothing(folder, kind, files, message):
    tree = folder.write(files).tree()

    result = folder.run("import", kind, "s")

    assert (result.status, folder.tree()) == (1, tree)
    assert message in result.err


@pytest.mark.parametrize(("kind", "samples"), [("kettle", "pentaho"), ("hop", "hop")])
def test_every_sample_imports_alone_and_together(folder, kind, samples):
    root = shared(f"samples/{samples}")
    for number, source in enumerate([root, *(path for path in root.iterdir() if path.suffix != ".md")]):
        workspace = type(folder)(folder.root / str(number))
        workspace.ok("import", kind, source)
        workspace.ok("validate")
        assert not any(b"example-password" in (content or b"") for content in workspace.tree().values())
        if source.suffix in (".properties", ".json"):
            (environment,) = (path.stem for path in (workspace.root / "environments").iterdir() if path.is_dir())
            workspace.ok("diff", environment, f"file:{source}", "--exit-code")


def test_the_resolver_sample_comes_back_as_it_was(folder):
    source = shared("samples/hop/resolvers-env-config.json")

    folder.ok("import", "hop", source)

    assert exported(folder, "hop", "--env=resolvers") == hop_variables(source)


@pytest.mark.parametrize(
    ("target", "names"),
    [
        pytest.param("${Internal.Entry.Current.Directory}/dev/load.ktr", ["A"], id="the-file-itself"),
        pytest.param("C:\\etl\\dev\\load.ktr", ["A"], id="on-another-machine"),
        pytest.param("${Internal.Entry.Current.Directory}/load.ktr", ["A", "B"], id="beside-the-job"),
        pytest.param("/etl/prd/load.ktr", ["A", "B"], id="another-folder"),
        pytest.param("/etl/dev/load.kjb", ["A", "B"], id="another-ending"),
    ],
)
def test_a_flow_of_the_same_name_does_not_stand_in_for_a_missing_one(folder, target, names):
    entry = f"<entries><entry><type>TRANS</type><filename>{target}</filename></entry></entries>"
    child = flow("transformation", body="<step><a>${A}</a></step>")
    folder.write({"s/kettle.properties": "A=1\nB=2\n", "s/j.kjb": flow("job", body=entry), "s/dev/load.ktr": child})

    folder.ok("import", "kettle", "s")

    assert list(folder.ok("export", "--env=Default", "--job=j", "--format=json").json) == names


def test_a_job_that_computes_a_variables_name_gets_them_all(folder):
    script = flow("transformation", body='<step><a>getVariable("A" + n, "")</a></step>')
    folder.write({"s/kettle.properties": "A1=1\nA2=2\n", "s/j.ktr": script}).ok("import", "kettle", "s")

    assert list(folder.ok("export", "--env=Default", "--job=j", "--format=json").json) == ["A1", "A2"]


def test_a_backup_beside_kettle_properties_does_not_defeat_env(folder):
    folder.write({"s/conf/kettle.properties": "A=1\n", "s/conf/kettle.properties.bak": "A=0\n"})

    assert folder.ok("import", "kettle", "s", "--env=prd", "--format=json").json["environments"] == ["prd"]


def test_two_kettle_files_for_one_given_environment_are_refused(folder):
    folder.write({"s/kettle-db.properties": "A=1\n", "s/kettle-ftp.properties": "B=1\n"})

    assert "Kettle reads only one" in folder.run("import", "kettle", "s", "--env=prd").err
