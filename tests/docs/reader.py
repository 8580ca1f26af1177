"""Simulate a user who follows a page: type its commands into bash, save its files and run its code."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.processes import program
from tests.support.servers import running_server
from tests.support.workspaces import Folder, clean_environ

_COMMAND = re.compile(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", re.MULTILINE)
_SERVE = re.compile(r"^((?:\w+=\S+ )*)ctx serve(.*)\n\Z", re.MULTILINE)
_VARYING = re.compile(
    r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)? [+-]\d{4}|(?<=git )[0-9a-f]{10}|(?<=sealed:)[0-9a-f]{12}|(?<=age1)\w{8}\b"
    r"|\b[0-9a-f]{16}\b|\b0:00:\d\d(  +\S+)?|(?<=\n  host      )\S+(?=\n  revision)"  # A run's ID, duration and host.
)
_PUBLIC_KEY = re.compile(r"age1[a-z0-9]{58}")
_ELSEWHERE = re.compile(r"://\S*example\.com|0\.0\.0\.0")


class Reader:
    def __init__(self, home, exits):
        self.home = home
        self.folder = Folder(home / "demo")
        self.environ = clean_environ({"CTX_AUTHOR": "etl", "HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")})
        self.real = {"/home/you": str(home), "--host 0.0.0.0": "--host 127.0.0.1"}
        """The real replacement for each example address, path or token on a page."""
        self.before = {}
        """Setup functions to call before the examples under each heading."""
        self.prelude = ""
        """Python that runs before the page's own."""
        self.authority = True
        """The file of the CA that signed the server's certificate."""
        self._exits = exits
        self._status = 0

    def type(self, script):
        """Run a script in bash and return its output. The working directory and exported variables carry over."""
        script = self._made_real(script)
        assert not _ELSEWHERE.search(script), "Give this address a stand-in on loopback."
        state = self.home / ".state"
        keep = f"trap 'env -0 > {shlex.quote(str(state))}' EXIT"
        done = subprocess.run(
            [program("bash"), "-c", f"{keep}\n{script}"],
            cwd=self.folder.root,
            env=self.environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        self.environ = dict(entry.split("=", 1) for entry in os.fsdecode(state.read_bytes()).split("\0")[:-1])
        self.folder, self._status = Folder(Path(self.environ["PWD"])), done.returncode
        printed = done.stdout
        if tokens := re.findall(r"^ctx_[\w-]{43}$", printed, re.MULTILINE):
            self.real["ctx_..."] = tokens[-1]
        printed = _PUBLIC_KEY.sub("age1...", printed)
        for shown, real in self.real.items():
            printed = printed.replace(real, shown)
        return printed

    def do(self, script):
        """Run a script that must succeed. A final `ctx serve` runs on a free port until the page ends."""
        serve = _SERVE.search(script)
        printed = self.type("set -e\n" + (script[: serve.start()] if serve else script))
        assert self._status == 0, f"{script}\n{printed}"
        if serve:
            pairs = serve[1].replace("=~/", f"={self.home}/").split()
            environ = self.environ | dict(pair.split("=", 1) for pair in pairs)
            arguments = shlex.split(self._made_real(serve[2]))
            running = running_server(None, environ, arguments, self.folder.root, self.authority)
            address = self._exits.enter_context(running).url
            self.real |= dict.fromkeys(["http://127.0.0.1:8470", "https://ctx.example.com:8470"], address)

    def transcript(self, text):
        """Rerun a transcript and return it with the actual output, ignoring changed times, commits and ids."""

        def retyped(found):
            printed = self.type(found[1].replace("\n> ", "\n"))
            printed += "\n" if printed and not printed.endswith("\n") else ""
            is_same = _VARYING.sub("", printed) == _VARYING.sub("", found[2])
            return found[0] if is_same else f"$ {found[1]}{printed}"

        assert text.startswith("$ ")
        return _COMMAND.sub(retyped, text)

    def save(self, text):
        named = re.match(r"# (\S+\.ya?ml)\n", text)
        assert named, f"A YAML example starts with its path, as a comment:\n{text}"
        self.folder.write({named[1]: self._made_real(text)})

    def run_python(self, code):
        (self.home / "page.py").write_text(self.prelude + code, encoding="utf-8")
        self.do(shlex.join([sys.executable, "-W", "error", str(self.home / "page.py")]))

    def executable(self, path, script):
        self.folder.write({path: f"#!/bin/sh\n{script}\n"})
        (self.folder.root / path).chmod(0o755)

    def _made_real(self, text):
        for shown in sorted(self.real, key=len, reverse=True):
            text = text.replace(shown, self.real[shown])
        return text
