"""The file of a tContextLoad that is fed by tFileInputDelimited, which splits a line at every separator."""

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
        message = "It holds the separator, and tFileInputDelimited would cut it there."
        hint = "Give the job a field separator that no value holds, and the same one with --separator."
        raise BadValue("unwritable-value", message, hint)
    return line
