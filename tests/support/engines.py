"""A model of how Kettle and Hop substitute variables in a field. It shares no code with the product."""

import json

from tests.support.java import java_properties


def _pass(text, opening, closing, replace):
    done = ""
    while (start := text.find(opening)) >= 0 and (end := text.find(closing, start + len(opening))) >= 0:
        found = replace(text[start + len(opening) : end])
        done += text[:start] + (text[start : end + len(closing)] if found is None else found)
        text = text[end + len(closing) :]
    return done + text


def _names(text, variables, opening, closing):
    def value(name):
        return _names(variables[name], variables, opening, closing) if name in variables else None

    return _pass(text, opening, closing, value)


def _bytes(listed):
    def character(digits):
        try:
            return chr(int(digits, 16) % 128)
        except ValueError:
            return "\0"

    return "".join(map(character, listed.split(",")))


def substituted(field, variables):
    return _pass(_names(_names(field, variables, "%%", "%%"), variables, "${", "}"), "$[", "]", _bytes)


def as_fields(variables, opening="${", closing="}", given=None):
    """What a field that holds just the variable gets. `given` is what the engine adds while it runs."""
    return {name: substituted(opening + name + closing, variables | (given or {})) for name in variables}


def hop_variables(path):
    return {entry["name"]: entry["value"] for entry in json.loads(path.read_bytes())["variables"]}


VARIABLES_OF = {"kettle": java_properties, "hop": hop_variables}
