"""Run each page's examples from top to bottom, with the real `ctx`, server, Vault and PostgreSQL.

| A block of | Is                                                                            |
|------------|-------------------------------------------------------------------------------|
| console    | typed, and must print what it shows. `UPDATE_DOCS=1` rewrites it instead      |
| sh         | typed, and must succeed                                                       |
| yaml       | saved under the path in its first line. The workspace must be valid afterwards |
| python     | run, together with the page's other Python                                    |
| json, hcl  | parsed, a policy by Vault                                                     |
| sql        | run, and must find rows                                                       |
"""

import inspect
import json
import os
from contextlib import ExitStack

import psycopg
import pytest

from configsvc.server.settings import Settings
from tests.docs import scenes
from tests.docs.pages import PAGES, blocks
from tests.docs.reader import Reader

# By page, heading and language.
RUN_ELSEWHERE = {
    **{("dbt", block.heading, block.language): ".ci/integrations/test_dbt.py" for block in blocks("dbt")},
    ("github-actions", "Use GitHub Actions", "yaml"): "tests/docs/test_github_actions.py",
    ("airflow", "Use it in Airflow", "ini"): ".ci/integrations/test_airflow.py",
    ("airflow", "Use it in Airflow", "python"): ".ci/integrations/test_airflow.py",
    ("airflow", "One revision for a DAG run", "jinja"): ".ci/integrations/test_airflow.py",
    ("identity", "Kubernetes", "sh"): ".ci/integrations/test_identity.py",
    ("access", "Log in from the command line", "sh"): "tests/commands/login/test_flow.py",
    ("fetching", "cron", "sh"): "tests/sdk/test_examples.py",
    ("fetching", "Java", "java"): "tests/sdk/test_examples.py",
    ("kubernetes", "Run on Kubernetes", "yaml"): ".ci/integrations/test_kubernetes_guide.py",
    ("kubernetes", "Run on Kubernetes", "sh"): ".ci/integrations/test_kubernetes_guide.py",
    ("kubernetes", "Pods without ctx", "yaml"): ".ci/integrations/test_kubernetes_guide.py",
    ("kubernetes", "Pods without ctx", "sh"): ".ci/integrations/test_kubernetes_guide.py",
    ("kubernetes", "Install the server", "sh"): ".ci/integrations/test_deploy_helm.py",
    ("plugins", "Install", "sh"): "tests/examples/test_sops.py",
    ("plugins", "Write a plug-in", "toml"): "tests/examples/test_sops.py",
    ("reviewing", "Pull requests", "yaml"): "tests/docs/test_ci_recipes.py",
    ("reviewing", "A pre-commit hook", "sh"): "tests/docs/test_ci_recipes.py",
    ("spark", "Run a Spark job", "sh"): ".ci/integrations/test_spark.py",
    ("spark", "Run a Spark job", "python"): ".ci/integrations/test_spark.py",
    ("webhooks", "Check the signature", "python"): "tests/server/webhooks/test_webhooks.py",
}
CANNOT_RUN = {
    ("README", "configsvc", "sh"): "It installs the project and starts these tests.",
    ("getting-started", "Install", "sh"): "It installs the project.",
    ("client", "Install only the client", "sh"): "It installs the client, as .ci/test_installs.py does.",
    ("engines", "Talend", "sh"): "It needs a job that Studio built. tests/runner has stand-ins.",
    ("engines", "Talend Studio", "sh"): "It needs Studio. tests/commands/run/test_mount.py has a stand-in.",
    ("engines", "Spoon and Hop's GUI", "sh"): "It needs Kettle and Hop. tests/runner has stand-ins.",
    ("engines", "Kettle", "sh"): "It needs Kettle. tests/runner has a stand-in.",
    ("engines", "Hop", "sh"): "It needs Hop. tests/runner has a stand-in.",
    ("fetching", "cron", "text"): "It needs a cron daemon.",
    ("identity", "GitHub Actions", "yaml"): "It needs GitHub. tests/store/remote/test_identity.py has a stand-in.",
    ("identity", "GitLab CI", "yaml"): "It needs GitLab. tests/store/remote/test_identity.py has a stand-in.",
    ("http", "Spring Cloud Config", "properties"): "It needs a Spring application.",
    ("vault", "GitHub Actions and GitLab", "yaml"): "It needs GitHub or GitLab. tests/providers/vault has a stand-in.",
    ("deploying", "systemd", "sh"): "It needs systemd. .ci/integrations/test_deploy_systemd.py checks the unit.",
    ("deploying", "Docker", "sh"): "It needs Docker. .ci/test_dockerfile.py follows the Dockerfile's steps.",
    ("deploying", "Docker Compose", "sh"): "It needs Docker. .ci/integrations/test_deploy_compose.py runs the rest.",
}
LEFT_OUT = RUN_ELSEWHERE | CANNOT_RUN
# These pages are for contributors, except the command reference, whose examples test_commands.py runs.
NOT_FOLLOWED = {"CONTRIBUTING", "architecture", "benchmarks", "commands"}


def examples(page):
    return [block for block in blocks(page) if (page, block.heading, block.language) not in LEFT_OUT]


@pytest.fixture
def exits():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def reader(tmp_path, exits):
    return Reader(tmp_path.resolve(), exits)


def set_up_page(page, request):
    scene = getattr(scenes, page.lower().replace("-", "_"), scenes.example)
    scene(*map(request.getfixturevalue, inspect.signature(scene).parameters))


@pytest.mark.parametrize("page", [page for page in PAGES if page not in NOT_FOLLOWED and examples(page)])
def test_a_reader_can_follow_the_page(page, reader, request):
    set_up_page(page, request)
    shown, printed, code = [], [], []

    for heading, language, text in examples(page):
        reader.before.pop(heading, lambda: None)()
        match language:
            case "console":
                shown.append(text)
                printed.append(reader.transcript(text))
            case "sh":
                reader.do(text)
            case "yaml":
                reader.save(text)
            case "python":
                code.append(text)
            case "json":
                json.loads(text)
            case "hcl":
                request.getfixturevalue("vault").call("PUT", "sys/policies/acl/parsed", {"policy": text})
            case "sql":
                with psycopg.connect(reader.environ["CONTEXT_DB"]) as connection:
                    assert connection.execute(text).fetchall()
            case _:
                pytest.fail(f"No test runs the {language!r} block under {heading!r}. Run it, or add it to CANNOT_RUN.")
    if code:
        reader.run_python("\n".join(code))

    assert not reader.before
    if os.environ.get("UPDATE_DOCS"):
        update(PAGES[page], shown, printed)
    else:
        assert "".join(printed) == "".join(shown), "If the new output is right, run this test with UPDATE_DOCS=1."
    if any(block.language == "yaml" for block in examples(page)):
        reader.folder.ok("validate")


def update(path, shown, printed):
    text = path.read_text(encoding="utf-8")
    for old, new in zip(shown, printed, strict=True):
        text = text.replace(f"```console\n{old}```", f"```console\n{new}```", 1)
    path.write_text(text, encoding="utf-8")


def test_the_server_takes_the_settings_for_openid_connect(reader, monkeypatch):
    scenes.access(reader)
    reader.do(next(block.text for block in blocks("access") if block.heading == "OpenID Connect"))
    for name, value in reader.environ.items():
        monkeypatch.setenv(name, value)

    assert [entry.group for entry in Settings().oidc_groups] == ["platform", "release", "etl"]


def test_what_is_left_out_exists():
    assert set(LEFT_OUT) <= {(page, block.heading, block.language) for page in PAGES for block in blocks(page)}
