"""`ctx show`."""

DEMO = "demo-not-a-real-password"


def test_show_has_a_cell_for_each_state_and_no_secret(example):
    example.write({"environments/Test/hr_db.yaml": "password: oops4711\nport: 1"})

    text = example.ok("show", "hr_db").out
    cells = example.ok("show", "hr_db", "--format", "json").json["variables"]

    assert "10 (from Production)" in text
    assert "4711" not in text + str(cells)
    assert DEMO not in text
    assert [cells[name]["environments"]["Test"]["state"] for name in ("port", "host", "password")] == [
        "value",
        "missing",
        "invalid",
    ]
