"""`ctx list`."""


def test_list(example):
    def names(*arguments):
        return [item["name"] for item in example.ok("list", *arguments, "--format", "json").json[arguments[0]]]

    assert names("environments") == ["Development", "Production", "Staging", "Test"]
    assert names("groups") == ["common", "dwh_db", "hr_db"]
    assert names("jobs") == ["archive_files", "export_payroll", "load_employees"]
    assert (names("customers"), names("customers", "--env", "Test")) == (["acme", "globex"], [])
