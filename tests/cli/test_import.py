"""The text report of `ctx import`."""


def test_the_report_explains_the_states_that_it_shows(folder):
    folder.write({"old.properties": "host=db\npassword=canary4711\n"})

    result = folder.ok("import", "properties", "old.properties", "--env", "Test")

    assert "to copy" in result.out
    assert '"to copy" means that the source has the value' in result.err
    assert "value needed" not in result.err
