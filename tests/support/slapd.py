"""A real OpenLDAP server on loopback, whose users are `cn=NAME,dc=example,dc=com`."""

import signal
import socket
import subprocess
from base64 import b64encode
from contextlib import contextmanager

from tests.support.processes import program, serving

BASE = "dc=example,dc=com"


@contextmanager
def running_slapd(folder, passwords):
    """Gives its URL. `passwords` maps each user's name to the password."""
    slapd, config = program("slapd", "/usr/sbin"), folder / "slapd.conf"
    settings = ["include /etc/ldap/schema/core.schema", "modulepath /usr/lib/ldap", "moduleload back_mdb"]
    config.write_text("\n".join([*settings, "database mdb", f"suffix {BASE}", f"directory {folder}", ""]))
    entries = [f"dn: {BASE}\nobjectClass: dcObject\nobjectClass: organization\no: Example\n"]
    for name, password in passwords.items():
        encoded = b64encode(password.encode()).decode()
        entries.append(f"dn: cn={name},{BASE}\nobjectClass: person\nsn: {name}\nuserPassword:: {encoded}\n")
    subprocess.run([slapd, "-T", "add", "-f", config], input="\n".join(entries), text=True, check=True)

    def is_ready(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def command(port):
        return [slapd, "-d", "0", "-f", config, "-h", f"ldap://127.0.0.1:{port}"]

    with serving(command, is_ready, folder / "slapd.log", signal.SIGKILL) as port:
        yield f"ldap://127.0.0.1:{port}"
