"""What a job needs in order to start on any system, and what to say when it cannot."""

import errno
import os

from configsvc.model.problems import Problem, Refusal
from configsvc.runner.delivery import Launch

Streams = tuple[int | None, int | None, int | None]

_HINTS = {
    errno.ENOENT: "Check its name and PATH. For a script, check its #! line too, and that it has Unix line ends.",
    errno.EACCES: "Make it executable with chmod +x, or name its interpreter first, like `sh job.sh`.",
    errno.ENOEXEC: "Give it a #! line, or name its interpreter first, like `sh job.sh`.",
    errno.E2BIG: "Linux allows an OS variable 128 KiB. Give the job a large value in a file.",
}
_FAULTS_OF_THE_COMMAND = (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR)


class BadCommand(Refusal):
    """No other row would start either, unlike after a value that is too large."""


def cannot_start(launch: Launch, number: int | None) -> Refusal:
    reason = os.strerror(number or errno.EINVAL)
    message = f'The command "{"".join(launch.command[:1])}" cannot be started: {reason}.'
    kind = BadCommand if number in _FAULTS_OF_THE_COMMAND else Refusal
    return kind(Problem("cannot-start", message, _HINTS.get(number or 0, "Check the command.")))


def check(launch: Launch) -> None:
    if not launch.command or not launch.command[0]:
        raise cannot_start(launch, errno.ENOENT)
    texts = (*launch.command, *launch.environ, *launch.environ.values())
    if any("\0" in text for text in texts) or any(not name or "=" in name[1:] for name in launch.environ):
        raise cannot_start(launch, errno.EINVAL)


def open_standard_streams() -> None:
    """Else the next pipe or file would take the place of a closed one."""
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null, True)
    os.close(null)
