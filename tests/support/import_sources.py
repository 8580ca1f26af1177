"""The smallest source of each kind that the examples of `ctx import` name."""

import openpyxl

_TALEND_GROUP = """<talendfile:ContextType name="PRD"
    xmlns:talendfile="platform:/resource/org.talend.model/model/TalendFile.xsd">
  <contextParameter name="rate" type="id_Integer" value="1"/>
</talendfile:ContextType>
"""


def write_sources(folder):
    folder.write(
        {
            ".env.test": "RATE=1\n",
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
