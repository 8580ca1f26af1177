"""Start and control a job's process on POSIX, through the keeper program."""

import marshal
import os
import select
import sys
import threading
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from configsvc.runner.delivery import Launch
from configsvc.runner.process.keeper import END
from configsvc.runner.process.start_checks import Streams

if TYPE_CHECKING:
    import socket
else:
    import _socket as socket  # Without the enums, which are slow to import.

assert sys.platform != "win32"

_STARTING = threading.Lock()


class Process:
    """One job's process. Its keeper starts at once and waits for the command, and can be sent signals before that."""

    def __init__(self, watched: list[int]) -> None:
        self._watched = watched
        self._keeper: int | None = None
        with ExitStack() as ours, ExitStack() as keepers:
            self._launch, launch = socket.socketpair()
            ours.callback(self._launch.close)
            keepers.callback(launch.close)
            control, self._control = os.pipe()
            ours.callback(os.close, self._control)
            ours.callback(
                os.close, control
            )  # Stays open, so that writing to a keeper that has exited raises no SIGPIPE.
            self._failure, failing = os.pipe()
            ours.callback(os.close, self._failure)
            keepers.callback(os.close, failing)
            os.set_blocking(self._control, False)
            for end in (self._launch, launch):
                end.setblocking(True)  # Override socket.setdefaulttimeout().
            self._start_keeper((launch.fileno(), control, failing))
            self._cleanup = ours.pop_all()

    def start(self, launch: Launch, streams: Streams) -> None:
        environ = {_encode(name): _encode(value) for name, value in launch.environ.items()}
        message = marshal.dumps(([*map(_encode, launch.command)], environ, self._watched, launch.folder))
        given = {stream: descriptor for stream, descriptor in enumerate(streams) if descriptor is not None}
        rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in given.values())
        attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)] if given else []
        with suppress(ConnectionError), closing(self._launch):
            self._launch.sendmsg([bytes([sum(1 << stream for stream in given)])], attached)
            self._launch.sendall(message)

    def _start_keeper(self, pipes: tuple[int, ...]) -> None:
        # The keeper is imported, not run as a script, so that it is not compiled again for every job. Users recognize
        # this process by the word process_keeper.
        program = "import sys; sys.path += [sys.argv.pop(1)]; import keeper as process_keeper; process_keeper.main()"
        words = [sys.executable, "-I", "-S", "-B", "-c", program, os.path.dirname(__file__), *map(str, pipes)]
        environ = {name: value for name, value in os.environ.items() if name.startswith(("LD_", "DYLD_"))}
        # A Python caller may have reused a standard stream's descriptor for one of its own files.
        hidden = [stream for stream in range(3) if not os.get_inheritable(stream)]
        nulls = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in hidden]
        # The job inherits ctx's descriptors, such as a shell's <(...), so no other keeper may start meanwhile.
        with _STARTING:
            try:
                for pipe in pipes:
                    os.set_inheritable(pipe, True)
                self._keeper = os.posix_spawn(words[0], words, environ, file_actions=nulls, setsigmask=self._watched)
            finally:
                for pipe in pipes:
                    os.set_inheritable(pipe, False)

    def send_signal(self, number: int) -> None:
        with suppress(OSError):
            os.write(self._control, bytes([number]))

    def end(self) -> None:
        self.send_signal(END)

    def wait(self) -> int:
        """Wait for the job and return its exit status. Raise OSError if the command did not start."""
        assert self._keeper
        poll = select.poll()
        poll.register(self._failure, select.POLLIN)
        # Without a timeout, Python would miss a signal that arrived just before the wait, or on another thread.
        while not poll.poll(200):
            continue
        keeper, self._keeper = self._keeper, None
        status = os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1])
        if number := os.read(self._failure, 16):
            raise OSError(int(number), os.strerror(int(number)))
        return 128 - status if status < 0 else status

    def close(self) -> None:
        self._cleanup.close()
        if self._keeper:
            os.waitpid(self._keeper, 0)


def _encode(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeError:  # The locale's encoding lacks a character.
        return text.encode(errors="surrogatepass")
