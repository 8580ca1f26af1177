"""Check that a command can be started on any system, and explain why when it cannot."""

import errno
import os

from configsvc.model.problems import Problem, Refusal
from configsvc.runner.delivery import Launch

Streams = tuple[int | None, int | None, int | None]

_HINTS = {
    errno.ENOENT: "Check its name and PATH. For a script, check its #! line too, and that it has Unix line ends.",
    errno.EACCES: "Make it executable with chmod +x, or name its interpreter first, like `sh job.sh`.",
    errno.ENOEXEC: "Give it a #! line, or name its interpreter first, like `sh job.sh`.",
    errno.E2BIG: "Linux limits an OS variable to 128 KiB. Give the job a large value in a file.",
}
_BAD_COMMAND_ERRORS = (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR)


class BadCommand(Refusal):
    """The command itself cannot start, so the other rows of `--each` would fail too."""


def cannot_start(launch: Launch, number: int | None) -> Refusal:
    reason = os.strerror(number or errno.EINVAL)
    message = f'The command "{"".join(launch.command[:1])}" cannot be started: {reason}.'
    kind = BadCommand if number in _BAD_COMMAND_ERRORS else Refusal
    return kind(Problem("cannot-start", message, _HINTS.get(number or 0, "Check the command.")))


def check(launch: Launch) -> None:
    if not launch.command or not launch.command[0]:
        raise cannot_start(launch, errno.ENOENT)
    texts = (*launch.command, *launch.environ, *launch.environ.values())
    if any("\0" in text for text in texts) or any(not name or "=" in name[1:] for name in launch.environ):
        raise cannot_start(launch, errno.EINVAL)


def open_standard_streams() -> None:
    """Open the null device for each closed standard stream, so that the next pipe or file does not get its number."""
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null, True)
    os.close(null)
