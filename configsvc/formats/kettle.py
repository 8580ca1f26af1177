"""Write `kettle.properties`: Java properties in ASCII, with values that Kettle's substitution leaves unchanged.

Releases up to at least 9.2 also substitute while they load the file, and current ones do not. No escape suits both.
"""

from functools import partial

from configsvc.formats import properties
from configsvc.formats.kettle_hop_substitution import engine_name, engine_text, needs_escapes
from configsvc.formats.writing import Writer
from configsvc.model.problems import BadValue
from configsvc.model.values import Value


def writer(raw: bool = False) -> Writer:
    return properties.writer()._replace(name=engine_name, data=partial(_text, raw))


def _text(raw: bool, value: Value) -> str | None:
    if needs_escapes(value, raw):
        message = "Kettle would expand its ${...}, $[...] or %%...%%, and no escape works in every release."
        hint = (
            "Start the job with `ctx run --as kettle`, or store a password as Kettle's encr tool encodes it. "
            "If Kettle is meant to expand it, declare the variable `raw: true`, or add --raw."
        )
        raise BadValue("unwritable-value", message, hint)
    return engine_text("kettle", value, raw)
