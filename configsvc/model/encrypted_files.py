"""Recognise a file that a tool has encrypted, so that its ciphertext is never used as a value."""

import re

from configsvc.model.problems import BadValue

_TOOLS = (
    ("SOPS", r"(?m)^(?![ \t]*#).*?ENC\[AES256_GCM,", "sops decrypt FILE"),
    ("dotenvx", r"""(?m)^(?:export )?\w+=["']?encrypted:[\w+/]{100}""", "dotenvx decrypt --stdout -f FILE"),
    ("Ansible Vault", r"\$ANSIBLE_VAULT;1\.\d;AES256", "ansible-vault view FILE"),
    ("git-crypt", r"\A\0GITCRYPT", "git-crypt unlock"),
    ("age", r"\A(?:age-encryption\.org/v1\n|-----BEGIN AGE ENCRYPTED FILE-----)", "age --decrypt FILE"),
    ("GnuPG", r"\A-----BEGIN PGP MESSAGE-----", "gpg --decrypt FILE"),
)


def refuse_encrypted(text: str) -> None:
    for tool, pattern, command in _TOOLS:
        if re.search(pattern, text):
            hint = f"Decrypt it first with `{command}`, and give ctx the result."
            raise BadValue("encrypted-file", f"The file is encrypted with {tool}.", hint)
