"""`ctx export`."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from configsvc.cli.shared.invocation import directory
from configsvc.cli.shared.options import mask_option, now_option, reveal_option
from configsvc.cli.shared.output import display_value, print_bytes, print_problems, print_table, say
from configsvc.cli.shared.selection import Request, request_options
from configsvc.commands.export import Secrets
from configsvc.commands.export import export as export_context
from configsvc.formats import registry as formats
from configsvc.formats.writing import WriteOptions
from configsvc.model.problems import Problem, Refusal
from configsvc.model.text import counted

_SECRET_HINTS = {
    "talend-args": "Add both --reveal and --allow secrets, as process lists show arguments, or use talend-properties.",
    "github-env": 'Add -o "$GITHUB_ENV", which also has GitHub mask them, or leave them out with --skip-secrets.',
    "dbt": "Add --skip-secrets, since dbt logs its --vars. Pass them as DBT_ENV_SECRET_ variables with `ctx run`.",
}


def secret_handling(reveal: bool, mask: bool, default: Secrets) -> Secrets:
    """Decide from --reveal and --mask how to treat secrets."""
    if reveal and mask:
        raise click.UsageError("Give --reveal or --mask, not both.")
    if default is Secrets.REFUSE and click.get_current_context().params["at"]:
        default = Secrets.REFUSE_PASSWORDS
    return Secrets.REVEAL if reveal else Secrets.MASK if mask else default


def _masks(options: dict[str, Any]) -> bool:
    is_table = options["file"] is None and options["output"] in (None, "table")
    return options["mask"] or (is_table and not options["reveal"])


def _check_target(file: Path) -> None:
    from configsvc.workspace.atomic_write import refuse_document
    from configsvc.workspace.folder import find

    refuse_document(file, find(directory()))


def _git_warnings(file: Path) -> list[Problem]:
    """Warn if git would add this file, which holds secrets. Outside a work tree, git is not started."""
    real = file.resolve()
    if not any(os.path.exists(folder / ".git") for folder in real.parents):
        return []
    from configsvc.workspace.git import Repository

    if not Repository(real.parent).would_add(real.name):
        return []
    message = f"{file} holds secrets, and git does not ignore it."
    hint = "Write it outside the work tree, or add it to .gitignore. If git tracks it, also run `git rm --cached`."
    return [Problem("not-ignored", message, hint, warning=True)]


def _format_notes(file: Path, output: str, chosen: bool, separator: str | None) -> list[str]:
    """Return a note if the file's name suggests a different format from the one that was written."""
    loaded_as = formats.loaded_as(file.name)
    if not chosen and output == "properties" and loaded_as != output:
        return ["Its name gives no format. For Talend's implicit load, write it with --format talend."]
    is_misread = loaded_as == "csv" or (loaded_as != "talend" and separator not in (None, ";"))
    if output in ("talend", "talend-delimited") and is_misread:
        return [f"ctx loads a file of this name as {loaded_as}: name it .txt, or say `format: talend` in `load:`."]
    return []


@click.command()
@partial(request_options, prefetch=True, masks=_masks)
@now_option
@click.option(
    "--format",
    "output",
    type=click.Choice(("table", *formats.WRITABLE), case_sensitive=False),
    help="The output format. The default is table. With -o, it follows the file's extension, or is properties.",
)
@click.option("-o", "--output", "file", type=Path, metavar="FILE", help="Write to a private file, including secrets.")
@click.option("--qualify", is_flag=True, help="Use group.name as each value's name.")
@reveal_option
@mask_option
@click.option("--skip-secrets", is_flag=True, help="Leave out secrets and what is computed from them, and read none.")
@click.option("--prefix", default="", help="Add this prefix to each name.")
@click.option("--upper", is_flag=True, help="Write names in upper case.")
@click.option("--separator", help="The separator after a name in the talend formats. The default is a semicolon.")
@click.option("--name", help="In the kubernetes format, the objects' name. The default is like JOB-ENVIRONMENT.")
@click.option("--raw", is_flag=True, help="In the kettle and hop formats, leave ${...} for the engine to expand.")
@click.option(
    "--allow",
    type=click.Choice(("secrets", "null")),
    multiple=True,
    help="In talend-args, allow secrets (visible in process lists) or null (read as text by older jobs).",
)
def export(
    request: Request,
    output: str | None,
    file: Path | None,
    qualify: bool,
    reveal: bool,
    mask: bool,
    skip_secrets: bool,
    prefix: str,
    upper: bool,
    separator: str | None,
    name: str | None,
    raw: bool,
    allow: tuple[str, ...],
) -> None:
    """Print or write a resolved, validated context.

    \b
    Examples:
      ctx export --env Production
      ctx export --env Production --job load_employees -o context.properties
      ctx export --env Production --group hr_db --format json --mask
      ctx export --env Production --job load_employees --format kubernetes --skip-secrets
    """
    options = WriteOptions(prefix, upper, separator, raw, allow, name)
    if file is not None and str(file) == "-":
        file, output = None, output or "properties"
    chosen = output is not None
    if file:
        from configsvc.commands import export_file

        output = output or export_file.format_of(file)
    output = output or "table"
    if allow and output != "talend-args":
        raise click.UsageError("--allow is for the talend-args format.")
    if raw and output not in ("kettle", "hop"):
        raise click.UsageError("--raw is for the kettle and hop formats.")
    if name is not None and output != "kubernetes":
        raise click.UsageError("--name is for the kubernetes format.")
    if skip_secrets and (reveal or mask):
        raise click.UsageError("--skip-secrets leaves nothing for --reveal or --mask.")
    if output == "table" and (file or options != WriteOptions()):
        raise click.UsageError("-o, --prefix, --upper and --separator need a --format other than table.")
    options = options._replace(context_names=request.selection.names, skip_secrets=skip_secrets)
    if file:
        _check_target(file)
    github_env = None
    if output == "github-env":
        from configsvc.cli.shared import github_actions

        github_env = github_actions.env_file(file)
    default = Secrets.REVEAL if file or github_env else Secrets.MASK if output == "table" else Secrets.REFUSE
    try:
        secrets = Secrets.SKIP if skip_secrets else secret_handling(reveal, mask, default)
        context = export_context(*request, secrets, qualify)
    except Refusal as refusal:
        if output not in _SECRET_HINTS or refusal.problems[0].code != "holds-secret":
            raise
        raise Refusal(refusal.problems[0]._replace(hint=_SECRET_HINTS[output])) from None
    print_problems(context.warnings)
    if output == "table":
        origins = {name: value.definition.origin for name, value in context.values.items() if value.definition}
        rows = [
            (name, display_value(value.reveal()), str(origins.get(name, ""))) for name, value in context.values.items()
        ]
        print_table(("Name", "Value", "Origin"), rows)
        return
    if file:
        export_file.refuse_loss(file, output, chosen, map(options.adjusted, context.values))
    content = formats.write(output, context.values, options, file.name if file else None)
    print_problems(formats.warnings(output, context.values, options))
    if output == "github-env":
        github_actions.prepare(context.values, options, mask, prints_values=file is None)
    if github_env:
        github_actions.append(github_env, content)
        say(f"Added {counted(len(context.values), 'value')} of {context.environment} to GITHUB_ENV.")
    elif file:
        from configsvc.workspace.atomic_write import write_private

        write_private(file, export_file.with_marker(file, output, content))
        say(f"Wrote {counted(len(context.values), 'value')} of {context.environment} to {file} as {output}.")
        say(*_format_notes(file, output, chosen, separator))
        if context.secrets and not mask:
            print_problems(_git_warnings(file))
    else:
        print_bytes(content)
