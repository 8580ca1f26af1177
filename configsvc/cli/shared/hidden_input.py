"""Ask for a line at a terminal without showing it, and notice when more than one line was pasted.

`getpass` silently drops whatever follows the first line, which would leave a PEM key's header as the whole value.
"""

import os
import sys

import click

from configsvc.model.problems import BadValue

_LINE_BYTES = 4095
"""Linux's terminals silently drop what is typed past this."""
_QUIET_TENTHS = 2
"""A paste has ended when nothing arrives for this many tenths of a second."""
_HINT = "Give a long value, or one of several lines, on standard input: `< FILE`."


def hidden_line(prompt: str) -> str:
    """Return the line that is typed. Raises BadValue if it may not be all that was entered."""
    try:
        line, has_more = _read(prompt)
    except UnicodeError:
        raise BadValue("bad-encoding", "The terminal did not send valid text.", _HINT) from None
    if has_more:
        raise BadValue("several-lines", "The prompt takes one line, and it got several.", _HINT)
    if len(line.encode(errors="replace")) >= _LINE_BYTES:
        raise BadValue("limit", "The value is so long that the terminal may have cut it short.", _HINT)
    return line


def _read(prompt: str) -> tuple[str, bool]:
    """Return a line and whether text followed it. That text is consumed, so that the shell does not run it."""
    if sys.platform == "win32":
        import msvcrt
        import time

        line, rest = click.prompt(prompt, default="", show_default=False, hide_input=True, err=True), ""
        time.sleep(_QUIET_TENTHS / 10)
        while msvcrt.kbhit():
            rest += msvcrt.getwch()
        return line, bool(rest.strip())
    import termios

    terminal = sys.stdin.fileno()
    before, mode = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    try:
        mode[3] &= ~termios.ECHO
        termios.tcsetattr(terminal, termios.TCSAFLUSH, mode)
        click.echo(f"{prompt}: ", nl=False, err=True)
        typed = b""
        while b"\n" not in typed:
            if not (chunk := os.read(terminal, _LINE_BYTES + 1)):
                raise click.Abort
            typed += chunk
        mode[3] &= ~termios.ICANON  # A last line without a line break can be read only in this mode.
        mode[6][termios.VMIN], mode[6][termios.VTIME] = 0, _QUIET_TENTHS
        termios.tcsetattr(terminal, termios.TCSANOW, mode)
        typed += b"".join(iter(lambda: os.read(terminal, _LINE_BYTES), b""))
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
        click.echo(err=True)
    first, _, others = typed.partition(b"\n")
    return first.decode(sys.stdin.encoding), bool(others.strip())
