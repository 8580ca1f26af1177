"""`kettle.properties`: Java properties in ASCII, whose values survive Kettle's substitution."""

from functools import partial

from configsvc.formats import properties
from configsvc.formats.substitution import engine_name, engine_text
from configsvc.formats.writing import Writer


def writer(raw: bool = False) -> Writer:
    return properties.writer()._replace(name=engine_name, data=partial(engine_text, "kettle", raw=raw))
