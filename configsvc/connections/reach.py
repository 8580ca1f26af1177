"""Reach a service that is not a database, without logging in. No credential is sent."""

import ssl
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

from configsvc.connections.connect import look_up, open_port, tls_context
from configsvc.connections.errors import NoDriver, diagnose_tls
from configsvc.model.services import Service


def reach(service: Service, seconds: float, on_step: Callable[[str], object]) -> NoReturn:
    """Open the port, and for HTTPS also do the TLS handshake. Raises NoDriver if that works, and else Failure."""
    host, number = service.address()
    on_step("name")
    addresses = look_up(host, number)
    on_step("port")
    hint = "ctx logs in only to databases."
    with closing(open_port(addresses, seconds)) as port:
        if service.type != "https":
            raise NoDriver(f"The login{' and TLS were' if service.tls else ' was'} not tested.", hint)
        on_step("tls")
        context = tls_context(service)
        try:
            context.wrap_socket(port, server_hostname=host).close()
        except (ssl.SSLError, OSError) as error:
            raise diagnose_tls(error) from None
    raise NoDriver("The login was not tested.", hint, checked="the port and TLS were")
