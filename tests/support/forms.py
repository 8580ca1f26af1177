"""Fill in and submit the forms of a page as a browser would, without a browser."""

from typing import NamedTuple

from bs4 import BeautifulSoup


class Filled(NamedTuple):
    """What a browser sends when a button is pressed."""

    action: str
    fields: dict

    def send(self, browser, server="", **options):
        """`server` is the URL of another replica than the browser's own."""
        return browser.post(server + self.action, data=self.fields, **options)


def parsed(reply):
    return BeautifulSoup(reply.text, "html.parser")


def filled(page, label, **typed):
    """Returns the form of the first button whose text starts with `label`, with these fields typed in or chosen."""
    button = next(button for button in page("button") if " ".join(button.text.split()).startswith(label))
    form = page.find("form", id=button["form"]) if button.has_attr("form") else button.find_parent("form")
    assert form["method"] == "post"
    controls = form.select("input, select, textarea") + page.select(f"[form={form.get('id', 'none')}]:not(button)")
    assert typed.keys() <= {control["name"] for control in controls}
    fields = {}
    for control in controls:
        if control.get("type") != "checkbox" or control.has_attr("checked"):
            fields.setdefault(control["name"], []).append(_value(control))
    pressed = {button["name"]: button["value"]} if button.has_attr("name") else {}
    return Filled(button.get("formaction", form["action"]), fields | typed | pressed)


def _value(control):
    if control.name == "select":
        return (control.select_one("[selected]") or control.option)["value"]
    return control.text.removeprefix("\n") if control.name == "textarea" else control.get("value", "")
