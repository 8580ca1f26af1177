"""`ctx get`."""

PRODUCTION = ("--env", "Production")


def test_get_reads_only_what_the_value_needs(example):
    assert example.ok("get", "jdbc_url", "--env", "Staging").out == "jdbc:postgresql://hr.staging.example.com:5432/hr\n"
    assert example.ok("get", "hr_pool_max", *PRODUCTION, "--job", "export_payroll", "--format", "json").json == 10
    assert example.ok("get", "common.root", *PRODUCTION).out == "/var/talend\n"


def test_get_still_checks_the_values_rules(example):
    assert "minimum is above" in example.run("get", "pool_min", *PRODUCTION, "--set", "pool_min=99").err


def test_one_value_skips_only_the_rules_over_a_parameter_that_is_not_given(folder):
    job = "variables: {inbox: {default: in}, title: {parameter: true}}\nrules: [{check: size(title) > 1}]"
    folder.write({"schemas/jobs/j.yaml": job, "environments/Test.yaml": ""})
    where = "--env=Test", "--job=j"

    assert folder.ok("get", "inbox", *where).out == "in\n"
    assert "inbox = " in folder.ok("explain", "inbox", *where).out
    assert "rule does not hold" in folder.run("get", "inbox", *where, "--set=title=x").err
    for command in (["get", "title"], ["export", "--format=json"]):
        assert "This parameter has no value" in folder.run(*command, *where).err
