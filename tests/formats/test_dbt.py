"""The dbt format's `raw` variables and its refusal of secrets. .ci/integrations/test_dbt.py runs the real dbt."""

from tests.support.workspaces import one_group

EXPORT = "export", "--env=Dev", "--format=dbt"


def test_a_template_passes_only_if_it_is_meant_as_one(folder):
    folder.write(one_group("meant: {raw: true, default: '{{ 1 }}'}\nnote: {default: a}"))

    assert 'meant: "{{ 1 }}"\nnote: "a"\n' in folder.ok(*EXPORT).out
    refused = folder.run(*EXPORT, "--set=note={{ 1 }}")
    assert (refused.status, refused.out, "Jinja" in refused.err) == (1, "", True)


def test_the_refusal_of_a_secret_does_not_suggest_revealing_it(folder):
    folder.write(one_group("key: {secret: true}", "key: {env: KEY}"))

    message = folder.run(*EXPORT, env={"KEY": "hunter2"}).err

    assert ("--skip-secrets" in message, "--reveal" in message) == (True, False)
