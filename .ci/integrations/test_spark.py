"""Follow the Spark guide with the real spark-submit, which starts once."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from configsvc.formats.registry import write
from tests.docs.pages import blocks
from tests.support.awkward import AWKWARD, values_of
from tests.support.processes import program_in
from tests.support.workspaces import CTX, Folder, clean_environ

TRIMMED = {
    "ansi_colour",
    "padded",
    "only_spaces",
    "starts_with_tab",
    "starts_with_form_feed",
    "controls",
    "long_with_spaces",
}
CARRIED = {name: text for name, text in AWKWARD.items() if name not in TRIMMED} | {"reference": "${spark.master}"}
SECRET = "canary-5park-4711"
REPORT = """
import json
with open("got.json", "w") as file:
    json.dump({name: spark.conf.get(name) for name, _ in spark.sparkContext.getConf().getAll()}, file)
print("Oops:", spark.conf.get("spark.ctx.pin"))
spark.stop()
"""


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    """The guide's command and job, with awkward values, a secret of an ordinary name, and an event log."""
    programs = Path(program_in("spark", "spark-submit")).parent
    folder = Folder(tmp_path_factory.mktemp("spark"))
    folder.ok("init")
    guide = {block.language: block.text for block in blocks("spark")}
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(folder.root / "events"),
    }
    variables = {name: {"default": text} for name, text in settings.items()} | {
        name: {"default": ""} for name in CARRIED
    }
    variables["pin"] = {"secret": True, "default": {"env": "PIN"}}
    job = "schemas/jobs/load_employees.yaml"
    folder.write(
        {
            "load_employees.py": guide["python"] + REPORT,
            "schemas/tuning.yaml": guide["yaml"],
            "schemas/more.yaml": json.dumps({"variables": variables}),
            job: folder.text(job).replace("uses:\n", "uses:\n  - tuning\n  - more\n"),
            "awkward.properties": write("properties", values_of(CARRIED)),
            "events/.keep": "",
        }
    )
    path = os.pathsep.join([str(Path(CTX).parent), str(programs), os.environ["PATH"]])
    spark = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": str(programs / "python"),
    }
    done = subprocess.run(
        ["bash", "-c", guide["sh"].replace("ctx run", "ctx run --load awkward.properties")],
        cwd=folder.root,
        env=clean_environ({"PATH": path, "PIN": SECRET, **spark}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return folder, done


def test_the_guides_job_gets_its_values_and_settings(submitted):
    folder, done = submitted

    assert "Loading 5000 rows at a time from " in done.stdout
    assert json.loads(folder.text("got.json"))["spark.sql.shuffle.partitions"] == "8"


def test_awkward_values_arrive_exactly(submitted):
    got = json.loads(submitted[0].text("got.json"))

    assert {name: got[f"spark.ctx.{name}"] for name in CARRIED} == CARRIED


def test_a_secret_reaches_the_job_but_not_its_output_or_the_event_log(submitted):
    folder, done = submitted
    events = b"".join(path.read_bytes() for path in (folder.root / "events").rglob("*") if path.is_file()).decode(
        "latin-1"
    )

    assert json.loads(folder.text("got.json"))["spark.ctx.pin"] == SECRET
    assert '"spark.ctx.pin":"*********(redacted)"' in events
    assert '"spark.ctx.two_words":"night batch"' in events
    assert "Oops: ********" in done.stdout
    assert SECRET not in events + done.stdout + done.stderr
