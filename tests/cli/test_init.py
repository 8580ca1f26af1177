"""`ctx init`."""


def test_init_makes_its_folders_and_a_valid_workspace(folder):
    folder.ok("init", "a/b")
    folder.ok("validate", "-C", "a/b")
    assert folder.ok("get", "host", "--env", "Production", "-C", "a/b").out == "hr.prod.example.com\n"
