"""Write the file for a tContextLoad that is fed by tFileInputDelimited, which splits a line at every separator."""

from functools import partial

from configsvc.formats.talend import implicit_load
from configsvc.formats.talend.values import java_text
from configsvc.formats.writing import Writer
from configsvc.model.data import Data
from configsvc.model.problems import BadValue


def writer(separator: str = ";") -> Writer:
    return implicit_load.writer(separator)._replace(entry=partial(_entry, separator))


def _entry(separator: str, name: str, data: Data) -> str:
    line = implicit_load.writer(separator).entry(name, data)
    if separator in java_text("talend", data):
        message = "The value contains the separator, and tFileInputDelimited would cut it there."
        hint = "Give the job a field separator that is in no value, and pass the same one with --separator."
        raise BadValue("unwritable-value", message, hint)
    return line
