"""The workflow of docs/guides/github-actions.md, run against a real server, with stand-ins for GitHub."""

import yaml

from tests.docs.pages import blocks
from tests.support.github_runner import Job
from tests.support.servers import CANARY


def test_a_later_step_gets_the_context_and_its_secret_is_masked(example, server, issuer):
    workflow = yaml.safe_load(next(blocks("github-actions")).text)["jobs"]["load"]
    example.write({"environments/Production/jobs/load_employees.yaml": "hr_db.password: {env: SERVER_SECRET}"})
    files = {name: text for name, text in example.tree().items() if "/" in name and name.endswith(".yaml")}
    project = server.project().publish(files).allow("Production", "env:SERVER_SECRET")
    issuer.trust(project, audience=workflow["env"]["CTX_IDENTITY_AUDIENCE"])
    example.write({"load_employees.sh": f'#!/bin/sh\ntest "$port $password" = "5432 {CANARY}"'})
    (example.root / "load_employees.sh").chmod(0o755)
    job = Job(example, workflow["env"] | issuer.github | {"CTX_URL": server.url, "CTX_PROJECT": project.name})

    assert [job.step(step["run"]) for step in workflow["steps"][2:]] == [0, 0], job.log
    assert (job.masks, CANARY in job.log) == ([CANARY], False)
