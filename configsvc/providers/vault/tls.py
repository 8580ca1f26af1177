"""The TLS side of a connection to Vault: whom it trusts, and the certificate that it shows.

A private CA replaces the system's authorities; it is never added to them.
"""

import ssl
from contextlib import suppress

from configsvc.providers.vault.failures import bad_setting
from configsvc.providers.vault.settings import Variables


def tls_context(variables: Variables) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if variables.flag("VAULT_SKIP_VERIFY"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    else:
        _trust(context, variables)
    _identify(context, variables)
    return context


def _trust(context: ssl.SSLContext, variables: Variables) -> None:
    # Vault's own client accepts an intermediate CA as the one to trust.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    name = variables.first_set("VAULT_CACERT", "VAULT_CACERT_BYTES", "VAULT_CAPATH")
    if name is None:
        context.load_default_certs()
        return
    with suppress(OSError, ValueError, TypeError):
        if name == "VAULT_CACERT":
            context.load_verify_locations(cafile=variables.path(name))
        elif name == "VAULT_CACERT_BYTES":
            context.load_verify_locations(cadata=variables.text(name))
        else:
            # OpenSSL's own `capath` sees only files with hashed names, whereas Vault reads them all.
            for file in variables.path(name).rglob("*"):
                with suppress(OSError):
                    context.load_verify_locations(cafile=file)
    if not context.cert_store_stats()["x509"]:
        raise bad_setting(f"{name} gives no certificate that can be read.", "Check that it is there, and in PEM form.")


def _identify(context: ssl.SSLContext, variables: Variables) -> None:
    names = ("VAULT_CLIENT_CERT", "VAULT_CLIENT_KEY")
    if not variables.first_set(*names):
        return
    try:
        # Given no password, OpenSSL would stop and ask for one at the terminal.
        context.load_cert_chain(variables.path(names[0]), variables.path(names[1]), password="")
    except (OSError, ValueError):
        message = "VAULT_CLIENT_CERT and VAULT_CLIENT_KEY do not give a certificate and its key."
        raise bad_setting(message, "Set both, to PEM files; the key must have no password.") from None
