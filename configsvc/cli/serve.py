"""`ctx serve`."""

import os
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.invocation import directory
from configsvc.cli.shared.options import directory_option
from configsvc.cli.shared.output import print_lines, say
from configsvc.commands.shared.stores import Stores, mark_served
from configsvc.model.problems import Problem, Refusal
from configsvc.workspace.folder import find


@click.command()
@directory_option
@click.option("--host", metavar="ADDRESS", help="The address to listen on. The default is 127.0.0.1.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The port. The default is 8470, and 0 picks a free one.",
)
@click.option(
    "--workers", type=click.IntRange(1, 256), metavar="N", help="The number of worker processes. The default is 1."
)
@click.option("--tls-cert", type=Path, metavar="FILE", help="Serve HTTPS with this certificate chain.")
@click.option("--tls-key", type=Path, metavar="FILE", help="The certificate's private key.")
@click.option(
    "--dev", is_flag=True, help="Serve the files from a temporary store, and print a token and an example request."
)
def serve(dev: bool, **flags: Any) -> None:
    """Serve the store over HTTP, until interrupted.

    \b
    Examples:
      ctx serve --dev
      ctx serve --workers 2
    """
    from configsvc.server import process
    from configsvc.server.dev import temporary_store
    from configsvc.server.settings import WorkerConfig, read_settings

    settings, environ = read_settings(**flags), dict(os.environ)
    if environ.get("CTX_DATABASE_URL"):
        environ.pop("CTX_URL", None)  # On a server's machine, it most likely points to this server.
    stores = Stores(environ, find(directory()))
    if stores.encoding:
        os.environ["CTX_ENCODING"] = stores.encoding  # The workers read no ctx.yaml.
    if dev:
        with temporary_store(stores.files(), stores.project, environ) as dev_store:
            say("Serving the files. Valid edits are served shortly after you save them, without a push.")
            say("To use the web interface, open CTX_URL in a browser and sign in with CTX_TOKEN.")
            say("The store, its token and changes made in the browser are lost when this server stops.")
            config = WorkerConfig(
                settings, dev_store.database_url, dev_store.database_url, stores.files().root, stores.project, True
            )
            process.serve(config, lambda url: print_lines(dev_store.instructions(url)))
    else:
        stores.refuse_missing_store_name()
        if stores.is_absent:
            message = f"The store {stores.location} does not exist."
            hint = "Check its path. `ctx push` makes a store, and `ctx serve --dev` needs none."
            raise Refusal(Problem("store-missing", message, hint))
        workspace = None if stores.is_named else stores.files().root
        if workspace:
            mark_served(workspace)
        process.serve(WorkerConfig(settings, stores.database_url, stores.location, workspace, stores.project))
