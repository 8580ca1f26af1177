"""`ctx serve`."""

import os
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.invocation import directory
from configsvc.cli.shared.options import directory_option
from configsvc.cli.shared.output import print_lines, say
from configsvc.commands.shared.stores import Stores, note_served
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.folder import find


@click.command()
@directory_option
@click.option("--host", metavar="ADDRESS", help="Where to listen. The default is 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="The default is 8470; 0 takes a free one.")
@click.option("--workers", type=click.IntRange(1, 256), metavar="N", help="How many processes. The default is 1.")
@click.option("--tls-cert", type=Path, metavar="FILE", help="Speak HTTPS with this certificate chain.")
@click.option("--tls-key", type=Path, metavar="FILE", help="The certificate's key.")
@click.option("--dev", is_flag=True, help="Serve the files from a throwaway store, and print a token and a request.")
def serve(dev: bool, **flags: Any) -> None:
    """Serve the store over HTTP, until interrupted.

    \b
    Examples:
      ctx serve --dev
      ctx serve --workers 2
    """
    from configsvc.server import process
    from configsvc.server.dev import trial
    from configsvc.server.settings import Site, read_settings

    settings, environ = read_settings(**flags), dict(os.environ)
    if environ.get("CTX_DATABASE_URL"):
        environ.pop("CTX_URL", None)  # On a server's machine, that most likely names this very server.
    stores = Stores(environ, find(directory()))
    if stores.encoding:
        os.environ["CTX_ENCODING"] = stores.encoding  # The workers read no ctx.yaml.
    if dev:
        with trial(stores.files(), stores.project, environ) as made:
            say("Serving the files, and each valid edit a moment after it is saved: there is no need to push.")
            say("For the pages, open CTX_URL in a browser and sign in with CTX_TOKEN.")
            say("The store, its token and what the pages change end with this server.")
            site = Site(settings, made.database_url, made.database_url, stores.files().root, stores.project, True)
            process.serve(site, lambda url: print_lines(made.instructions(url)))
    else:
        stores.refuse_forgotten()
        if stores.is_absent:
            message = f"The store {stores.location} does not exist."
            hint = "Check its path. `ctx push` makes a store, and `ctx serve --dev` needs none."
            raise Refusal(Problem("store-missing", message, hint))
        workspace = None if stores.is_named else stores.files().root
        if workspace:
            note_served(workspace)
        process.serve(Site(settings, stores.database_url, stores.location, workspace, stores.project))
