"""The passwords that a job built up to Talend 7.2 would garble.

It tries to decrypt each one in its context file, and its ciphertext is bare hexadecimal. So one in 256 of the passwords
that are 16, 32, 48… hexadecimal digits decrypts without an error, to nonsense.
"""

import re
from itertools import pairwise

from configsvc.runner import class_files
from configsvc.runner.talend_build import BuiltJob

_KEY = b"Talend-K"
"""The same in every installation."""


def would_decrypt(job: BuiltJob, name: str, text: str) -> bool:
    if not (job.decrypts_hex and re.fullmatch("(?:[0-9a-fA-F]{16})+", text)):
        return False
    from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

    # DES is triple DES with three equal keys.
    last = Cipher(TripleDES(_KEY * 3), modes.ECB()).decryptor().update(bytes.fromhex(text[-16:]))
    return last[-1] > 0 and last.endswith(last[-1:] * last[-1]) and name in passwords(job)


def passwords(job: BuiltJob) -> set[str]:
    """The names of its variables of the type Password."""
    return {
        code.member(field).name
        for code in job.classes
        if "decryptPassword" in code.texts
        for method in code.methods
        for (call, routine), (store, field) in pairwise(code.instructions(method))
        if (call, store) == (class_files.INVOKESTATIC, class_files.PUTFIELD)
        and code.member(routine).name == "decryptPassword"
    }
