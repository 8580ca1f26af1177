"""`ctx secret keygen`, `set`, `reseal` and `list`."""

import shlex
import sys
from pathlib import Path

import click

from configsvc.cli.shared.editing import check_one_file, reporting_refusal, run_edit
from configsvc.cli.shared.hidden_input import hidden_line
from configsvc.cli.shared.invocation import directory, new_run, own_environ, stores, workspace
from configsvc.cli.shared.options import completer_for, directory_option, format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_lines, print_problems, printable, say
from configsvc.cli.shared.secret_list import print_secrets, secrets_record, value_problems
from configsvc.cli.shared.selection import several_targets_options, version_options
from configsvc.commands.secret.keygen import keygen as create_key
from configsvc.commands.secret.list import list_secrets
from configsvc.commands.secret.reseal import reseal as reseal_values
from configsvc.commands.secret.set import MAX_INPUT_BYTES, piped_text, set_secret
from configsvc.documents.snapshot import Snapshot
from configsvc.model.problems import BadValue, Refusal, errors
from configsvc.model.sealed import list_keys
from configsvc.model.text import counted
from configsvc.model.variables import Variable
from configsvc.providers.sealed import SealedSecrets
from configsvc.resolve.plan import Selection
from configsvc.workspace.folder import find

_environment_option = name_option(
    "--env", "environment", "The environment. The default is CTX_ENV.", envvar="CTX_ENV", required=True
)


@click.group()
def secret() -> None:
    """Seal secrets into the files, manage their keys, and list secrets of every kind.

    \b
    Example:
      ctx secret list --env Production
    """


@secret.command()
@directory_option
@click.option("-o", "file", type=Path, metavar="FILE", required=True, help="The new file for the private key.")
@name_option("--env", "environment", "Add the public key to this environment's seal_to. CTX_ENV is ignored.")
def keygen(file: Path, environment: str | None) -> None:
    """Write a private key to a file that only you can read, and print its public key.

    An existing file is never replaced. A file in a workspace or a git work tree is added to .gitignore.

    \b
    Example:
      ctx secret keygen -o ../test.key --env Test
    """
    if str(file) == "-":
        raise click.UsageError("A private key is never printed. Give -o the name of a new file.")
    with reporting_refusal():
        key = create_key(file, find(directory()), environment)
    print_lines([key.public_key])
    say(f"Wrote the private key to {file}. Keep a copy in a safe place, since it cannot be recovered.")
    if key.ignore_file:
        say(f"Added it to {key.ignore_file}, to keep it out of git.")
    if key.saved and key.environment:
        print_problems(key.saved.warnings)
        say(*(f"Changed {changed}" for changed in key.saved.files))
        option = f"--env {shlex.quote(key.environment)}"
        if key.to_reseal:
            say(f"With a key that opens the {counted(key.to_reseal, 'sealed value')}, run: ctx secret reseal {option}")
        say(f"To let a server use the key, run: ctx allow {option} sealed:{key.public_key}")


# click would quote an extra argument or an unknown option in its error, and either may be the secret.
@secret.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("names", metavar="NAME", nargs=-1, required=True, shell_complete=completer_for("variables"))
@several_targets_options
@click.option("--new", is_flag=True, help="Add the customer or instance even if its name looks like a typo.")
@name_option("--rollout", "rollout", "Set it in this rollout, whose file says whom it is for.")
def set_command(names: tuple[str, ...], selections: list[Selection], new: bool, rollout: str | None) -> None:
    """Encrypt a value to each environment's seal_to keys, and set it in the files. No private key is needed.

    The value comes from a hidden prompt or standard input, and is checked against the schema first. The prompt takes
    one line. On standard input, a single line loses its trailing line breaks, and several lines are kept exactly.

    \b
    Examples:
      ctx secret set hr_db.password --env Test
      ctx secret set hr_db.password --env Test --job load_employees
    """
    if len(names) > 1 or "=" in names[0] or names[0].startswith("-"):
        raise click.UsageError(
            "Give one NAME, and only the options in --help. The value comes from the prompt or standard input, since "
            "other users and your shell's history can see an argument. If you typed a real secret here, change it."
        )
    if rollout is not None and any(each.job or each.instance or each.customer for each in selections):
        raise click.UsageError("--rollout takes no --job, --instance or --customer. The rollout's file names them.")
    stores()  # This applies the workspace's `encoding` to standard input.
    run_edit(lambda: set_secret(workspace(), list(map(check_one_file, selections)), names[0], _ask, new, rollout))


def _ask(variable: Variable) -> str:
    if sys.stdin is None or not sys.stdin.isatty():
        return piped_text(sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if sys.stdin else b"")
    text = hidden_line(f"Value of {printable(variable.key)}")
    if text != hidden_line("Repeat it"):
        raise BadValue("not-confirmed", "The two values differ.", "Try again.")
    return text


@secret.command()
@directory_option
@_environment_option
@click.option(
    "--from",
    "sources",
    metavar="ENV|PUBLIC_KEY",
    multiple=True,
    shell_complete=completer_for("environments"),
    help="Also open values with another environment's keys, or with a retired key. Can be repeated.",
)
def reseal(environment: str, sources: tuple[str, ...]) -> None:
    """Encrypt an environment's sealed values again after a change of its seal_to, all of them or none.

    CTX_AGE_KEY_FILE or CTX_AGE_KEY must have a key that opens them. Values that are up to date are left alone.

    \b
    Example:
      ctx secret reseal --env Test
    """
    with reporting_refusal():
        done = reseal_values(stores(), environment, SealedSecrets(own_environ(), workspace().root), sources)
    print_problems(done.saved.warnings)
    say(*(f"Changed {file}" for file in done.saved.files))
    unchanged = f", and left {done.unchanged:,} that needed no change" if done.unchanged else ""
    say(f"Resealed {counted(done.resealed, 'value')} of {done.environment}{unchanged}.")
    if done.added:
        say(f"Keys added: {list_keys(done.added)}.")
    if done.removed:
        say(f"Keys removed: {list_keys(done.removed)}. Earlier commits and revisions still open with a removed key.")


@secret.command("list")
@store_options
@_environment_option
@version_options
@click.option("--live", is_flag=True, help="Read each one on this machine, and fail if any is missing.")
@click.option("--all", "unfold", is_flag=True, help="Show the rows and jobs that are otherwise only counted.")
@format_option("table", "json")
def list_command(snapshot: Snapshot, environment: str, live: bool, unfold: bool, output: str) -> None:
    """List an environment's secrets, where each is kept, and which jobs get it.

    No value is printed, and no credentials are created.

    \b
    Examples:
      ctx secret list --env Staging
      ctx secret list --env Production --live
    """
    secrets = list_secrets(snapshot, environment, new_run().providers if live else None)
    if output == "json":
        print_json(secrets_record(secrets))
    else:
        print_secrets(secrets, snapshot.environment(environment).name, unfold)
    if failures := errors(value_problems(secrets)):
        raise SystemExit(Refusal(*failures).status)
