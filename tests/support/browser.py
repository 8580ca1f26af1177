"""Chromium from PATH, driven by Playwright, and the axe accessibility check."""

import shutil
from pathlib import Path

import pytest

_AXE = Path(__file__).parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def chromium():
    """For one module only, since Playwright keeps an event loop running that would trouble other tests."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    """A Playwright page with no cookies. Anything that the content security policy blocks fails the test."""
    context = chromium.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(20_000)
    messages = []
    context.on("console", lambda message: messages.append(message.text))
    yield context.new_page()
    context.close()
    assert not [text for text in messages if "Content Security Policy" in text]


def sign_in(tab, project, token=None, path=""):
    """To a `Hosted` project, as its admin unless a token is given, and then to one of its pages."""
    address = f"{project.server.url}/ui/{project.name}/"
    tab.context.clear_cookies()
    tab.goto(address)
    tab.locator("input[name=token]").fill(token or project.token)
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    return tab.goto(address + path)


def assert_accessible(tab):
    """axe finds nothing on this page, in light or in dark."""
    if not _AXE.exists():
        pytest.skip("axe-core is not installed: run .ci/install")
    tab.evaluate(_AXE.read_text(encoding="utf-8"))
    for scheme in ("dark", "light"):
        tab.emulate_media(color_scheme=scheme)
        # To preload, axe would fetch the stylesheet, which the policy lets no script do.
        found = tab.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
        assert not [
            (scheme, rule["id"], node["html"], node["failureSummary"]) for rule in found for node in rule["nodes"]
        ]
