"""A tidied workspace can be imported into again."""

import json

from tests.support import talend


def project(root, last_rows="5"):
    """Write a project with two identical groups, and four jobs that each declare the same two variables."""
    files = talend.project("SALES")
    for label in ("db", "db_copy"):
        files |= talend.group(label, {"Dev": [talend.variable("host", "d")], "Prod": [talend.variable("host", "p")]})
    for number in range(4):
        rows = {"Dev": "5", "Prod": last_rows if number == 3 else "5"}
        contexts = {
            name: [talend.variable("batch_rows", own), talend.variable("batch_dir", "/in")]
            for name, own in rows.items()
        }
        files |= talend.job(f"load{number}", contexts)
    talend.save(root, files)
    return root


def documents(folder):
    return {path: content for path, content in folder.tree().items() if path.endswith(".yaml")}


def test_importing_again_changes_only_what_the_source_changed(folder, tmp_path):
    folder.ok("import", "talend", source := project(tmp_path / "first"))
    folder.ok("tidy", "--apply")
    tidied = documents(folder)
    assert sorted(path for path in tidied if path.count("/") == 1 and path.startswith("schemas/")) == [
        "schemas/batch.yaml",
        "schemas/db.yaml",
    ]

    folder.ok("import", "talend", source)
    assert documents(folder) == tidied

    folder.ok("import", "talend", project(tmp_path / "second", last_rows="9"), "--overwrite")
    rows = [folder.ok("get", "batch_rows", "--env", "Prod", "--job", f"load{number}").out for number in range(4)]
    assert rows == ["5\n", "5\n", "5\n", "9\n"]


def test_deleted_references_are_imported_again_as_the_source_shares_them(folder, tmp_path):
    def context(ciphertext):
        return [talend.variable("pw", f"enc:system.encryption.key.v1:{ciphertext}", "Password")]

    files = talend.job("load", {"Dev": context("AAAA"), "Prod": context("BBBB")}, "Dev")
    source = talend.save(tmp_path / "source", files | talend.job("other", {"QA": [talend.variable("n", "1")]}))
    names = ("Dev", "Prod", "QA")
    emptied = {f"environments/{name}/jobs/load.yaml": "" for name in names}
    record = {"brought": {path.removesuffix(".yaml"): ["job.pw"] for path in emptied}, "jobs": {"load": "talend"}}
    schema = "variables:\n  pw: {secret: true}\n"
    folder.write(emptied | {"schemas/jobs/load.yaml": schema, "imported.json": json.dumps(record)})

    folder.ok("import", "talend", source, "--overwrite")

    passwords = {"DEV_LOAD_PW": "dev-secret", "PROD_LOAD_PW": "prod-secret"}
    options = "--job", "load", "--format", "json", "--reveal"
    exported = [folder.ok("export", "--env", name, *options, env=passwords).json for name in names]
    assert [each["pw"] for each in exported] == ["dev-secret", "prod-secret", "dev-secret"]
