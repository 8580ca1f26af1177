"""A password stays out of the files even if the part of the source that declares it is not imported."""

import pytest

from tests.support import talend
from tests.support.talend import variable

PASSWORD = "canary-4711x"


@pytest.mark.parametrize("option", [["--only-job", "report"], ["--only-env", "Test"]])
def test_a_value_that_repeats_an_unselected_password_is_secret(folder, tmp_path_factory, option):
    files = talend.project("P") | talend.job("load", {"Prod": [variable("password", PASSWORD)]})
    files |= talend.job("report", {"Test": [variable("command", f"send {PASSWORD}")]})
    source = tmp_path_factory.mktemp("source")
    talend.save(source, files)

    printed = folder.ok("import", "talend", str(source), *option).both

    assert "command" in folder.text("schemas/jobs/report.yaml")
    assert PASSWORD not in f"{printed} {folder.tree()}"
