"""Sources for `ctx import`: those that its examples name, and those that a test writes."""

import json
from decimal import Decimal

import openpyxl

_TALEND_GROUP = """<talendfile:ContextType name="PRD"
    xmlns:talendfile="platform:/resource/org.talend.model/model/TalendFile.xsd">
  <contextParameter name="rate" type="id_Integer" value="1"/>
</talendfile:ContextType>
"""


def import_files(folder, kind, files, *flags, only=None):
    """Import a lone file, the one named by `only`, or else the folder of them all. Return the report."""
    root = folder.root.parent / "source"
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source = root / (only or (min(files) if len(files) == 1 else ""))
    return json.loads(folder.ok("import", kind, source, "--format=json", *flags).out)


def exported(folder, environment, *flags, **environ):
    result = folder.ok("export", f"--env={environment}", "--format=json", "--reveal", *flags, env=environ)
    return json.loads(result.out, parse_float=Decimal)


def write_sources(folder):
    folder.write(
        {
            ".env.test": "RATE=1\n",
            "variables.json": '{"rate": 1}',
            "application.yml": "rate: 1\n---\nspring.config.activate.on-profile: Test\nrate: 2\n",
            "settings.toml": "[default]\nrate = 1\n[Test]\nrate = 2\n",
            "simple-jndi/jdbc.properties": "sales/url=jdbc:postgresql://db.example.com/sales\n",
            "kettle.properties": "rate=1\n",
            "contexts.csv": "name,Test,Production\nrate,1,2\n",
            "hop-project/test-config.json": '{"variables": [{"name": "RATE", "value": "1", "description": ""}]}',
            "talend-project/context/billing_0.1.item": _TALEND_GROUP,
        }
    )
    workbook = openpyxl.Workbook()
    for row in (("name", "Test", "Production"), ("rate", 1, 2)):
        workbook.active.append(row)
    workbook.save(folder.root / "contexts.xlsx")
