"""Fuzz one target for some seconds, with atheris installed. Run: python -m fuzz TARGET SECONDS [libFuzzer's options]

It stops at the first finding, and leaves that input in the current folder as crash-* or timeout-*.
"""

import sys
import tempfile
from pathlib import Path


def usage() -> str:
    from fuzz.targets import TARGETS

    return f"Usage: python -m fuzz {{{','.join(TARGETS)}}} SECONDS"


def main(name: str, seconds: str, *options: str) -> None:
    import atheris

    with atheris.instrument_imports(include=["configsvc"]):
        from fuzz.targets import TARGETS

    target = TARGETS.get(name) or sys.exit(usage())
    # libFuzzer ends the process itself, so the folder stays. Name it among the options to go on from it.
    corpus = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed{number}").write_bytes(seed)
    words = corpus / "words"
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in target.words))
    settings = [f"-max_total_time={int(seconds)}", f"-dict={words}", "-timeout=10", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *settings, str(corpus), *options], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(usage())
    main(*sys.argv[1:])
