"""`ctx serve`."""

from pathlib import Path
from typing import Any

import click

from configsvc.cli.options import directory, directory_option, stores


@click.command()
@directory_option
@click.option("--host", metavar="ADDRESS", help="Where to listen. The default is 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="The default is 8470; 0 takes a free one.")
@click.option("--workers", type=click.IntRange(1, 256), metavar="N", help="How many processes. The default is 1.")
@click.option("--tls-cert", type=Path, metavar="FILE", help="Speak HTTPS with this certificate chain.")
@click.option("--tls-key", type=Path, metavar="FILE", help="The certificate's key.")
def serve(**flags: Any) -> None:
    """Serve the store over HTTP, until interrupted.

    \b
    Examples:
      ctx serve --workers 2
    """
    from configsvc.server import process
    from configsvc.server.settings import Site, read_settings

    settings, found = read_settings(**flags), stores()
    found.database(create=True)
    folder = found.workspace.root if found.workspace else directory().absolute()
    process.serve(Site(settings, found.database_url, folder, found.project))
