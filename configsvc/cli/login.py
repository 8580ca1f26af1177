"""`ctx login`."""

import os
import shlex
import sys
import webbrowser
from threading import Thread

import click

from configsvc.cli.shared.invocation import stores_at
from configsvc.cli.shared.options import not_empty, store_options
from configsvc.cli.shared.output import local_time, print_problems, say
from configsvc.commands.login.callback import listening
from configsvc.commands.login.flow import LoginFlow
from configsvc.model.credentials import STORE_LOGIN
from configsvc.model.problems import Problem


@click.command()
@click.argument("url", required=False, callback=not_empty)
@click.option("--no-browser", is_flag=True, help="Print a link to open on any machine, and ask for its code.")
@store_options
def login(url: str | None, no_browser: bool) -> None:
    """Log in to a server through the browser, to push and approve under your own name.

    URL is the server's address, by default CTX_URL. The server needs OpenID Connect. The login is kept in a private
    file for that server and project, and lasts 8 hours by default. Over SSH or without a display, --no-browser is
    implied.

    \b
    Example:
      ctx login https://ctx.example.com
    """
    stores = stores_at(url)
    flow = LoginFlow(stores)
    done = flow.finish(_code_from_browser(flow) if _has_browser() and not no_browser else _pasted_code(flow))
    say(f"Logged in to project {stores.project} as {done.name}, until {local_time(done.expires)}.")
    if url and url != os.environ.get("CTX_URL"):
        say(f"Unless ctx.yaml names this server, set CTX_URL={shlex.quote(url)} to use it.")
    if name := next(filter(stores.environ.get, STORE_LOGIN), None):
        message = f"{name} is set, and is used instead of the login."
        print_problems([Problem("login-unused", message, "Unset it to act under your own name.", warning=True)])


def _has_browser() -> bool:
    """Return whether a browser can be opened on this machine's screen. One in the terminal would hide the link."""
    if os.environ.get("SSH_CONNECTION"):
        return False
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _code_from_browser(flow: LoginFlow) -> str:
    with listening(flow.challenge) as callback:
        link = flow.link(callback.port)
        say("Confirm the login in your browser. If it does not open, go to:", "", f"  {link}", "")
        say("If the browser is on another machine, press Ctrl+C and add --no-browser.")
        Thread(target=webbrowser.open, args=[link], daemon=True).start()  # It may wait until the browser is closed.
        return callback.wait()


def _pasted_code(flow: LoginFlow) -> str:
    say("Open this link in a browser, and confirm the login:", "", f"  {flow.link()}", "")
    code: str = click.prompt("Paste the code that the page shows", err=True)
    return code
