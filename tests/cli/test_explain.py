"""`ctx explain`."""

DEMO = "demo-not-a-real-password"
PRODUCTION = ("--env", "Production")


def test_explain_gives_the_winner_what_it_overrode_and_the_inputs(example):
    found = example.ok("explain", "pool_max", "--env", "Staging", "--job", "load_employees", "--format", "json").json
    text = example.ok("explain", "jdbc_url", *PRODUCTION, "--set", "port=1").out

    assert (found["value"], found["origin"]["file"]) == (20, "environments/Production/jobs/load_employees.yaml")
    assert [(lost["definition"], lost["line"]) for lost in found["overrides"]] == [("10", 5), ("4", 9)]
    assert "hr_db.host, hr_db.port, hr_db.database" in text
    assert "hr_db.port = 1\n  set in        --set" in text


def test_explain_neither_reads_nor_shows_a_secret(example):
    example.write({"more.txt": "password=first4711"})
    given = example.ok("explain", "password", *PRODUCTION, "--load", "more.txt", "--set", "password=second4711")

    assert "vault:secret/staging/hr#password" in example.ok("explain", "password", "--env", "Staging").out
    assert "4711" not in given.out + given.err
    assert DEMO in example.ok("explain", "password", *PRODUCTION, "--reveal").out
