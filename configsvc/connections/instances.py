"""Ask a machine's SQL Server Browser on which port a named instance listens, as the JDBC drivers do."""

import re
import socket
from contextlib import suppress
from typing import Any

BROWSER_PORT = 1434

_ASK_FOR_INSTANCE = b"\x04"
_ANSWER = re.compile(rb"\x05..ServerName;.*?;tcp;([0-9]{1,5});", re.DOTALL | re.IGNORECASE)
_ATTEMPTS = 2


def instance_port(addresses: list[Any], instance: str, seconds: float) -> int | None:
    """`addresses` are from getaddrinfo. The browser does not answer for an instance that it does not know."""
    for family, _, _, _, (host, _, *scope) in addresses * _ATTEMPTS:
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as browser:
            browser.settimeout(seconds / (len(addresses) * _ATTEMPTS))
            browser.connect((host, BROWSER_PORT, *scope))
            browser.send(_ASK_FOR_INSTANCE + instance.encode() + b"\0")
            if (found := _ANSWER.match(browser.recv(4096))) and 0 < int(found[1]) < 65536:
                return int(found[1])
    return None
