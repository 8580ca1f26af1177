"""A built Talend job's contexts go in, and Java reads the same values from the export, the password from Vault."""

import pytest

from tests.support.java import java_properties
from tests.support.shared import shared

DEFAULT = r"""#this is context properties
inbox=C\:\\jobs\\in\\
dbHost=localhost
dbPort=5432
dbPassword=not-the-one-in-vault
town=Z\u00FCrich
branch=007
keep=100
verbose=true
suffix=
"""
PROD = """#this is context properties
inbox=/srv/in/
dbHost=db
dbPort=5432
dbPassword=nor-is-this-one
town=
branch=
keep=
verbose=
suffix=
"""


def real_build(_tmp_path):
    return shared("samples/talend/build-7.2/mainJob/dbgap_aws/mainjob_0_1/contexts")


def own_build(tmp_path):
    (tmp_path / "Default.properties").write_text(DEFAULT, newline="\r\n")
    (tmp_path / "PROD.properties").write_text(PROD)
    return tmp_path


@pytest.mark.parametrize("build", [real_build, own_build])
def test_java_reads_what_it_read_before(folder, vault, tmp_path, build):
    contexts, prefix = build(tmp_path), f"secret/{vault.unique()}"
    sources = {"Development": contexts / "Default.properties", "Production": contexts / "PROD.properties"}
    said = [
        folder.ok("import", "properties", source, "--env", environment, "--vault-prefix", prefix)
        for environment, source in sources.items()
    ]
    folder.ok("validate")
    left_behind = str((said, folder.tree()))

    for environment, source in sources.items():
        password = f"{environment} pa$$\\w0rd é"
        vault.write(f"{prefix}/{environment}/context", {"dbPassword": password})
        environ = vault.environ(f"{prefix}/{environment}/*")
        folder.ok("export", "--env", environment, "-o", "context.properties", env=environ)
        original = java_properties(source)
        assert java_properties(folder.root / "context.properties") == original | {"dbPassword": password}
        assert original["dbPassword"] not in left_behind
