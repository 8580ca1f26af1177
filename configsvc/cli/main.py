"""The `ctx` command group. A command's module is imported only when it is called, to keep start-up fast."""

from functools import cache, partial
from importlib import import_module

import click

from configsvc.cli.shared.options import directory_option
from configsvc.cli.shared.output import print_problems
from configsvc.model.problems import BadValue, Refusal, warning_reporter

COMMANDS = (
    "init",
    "export",
    "get",
    "run",
    "runs",
    "var",
    "return",
    "state",
    "explain",
    "validate",
    "check",
    "list",
    "show",
    "declare",
    "set",
    "unset",
    "rollout",
    "secret",
    "env",
    "rename",
    "move",
    "merge",
    "tidy",
    "import",
    "verify",
    "scan",
    "sync",
    "status",
    "push",
    "pull",
    "diff",
    "impact",
    "promote",
    "log",
    "blame",
    "tag",
    "rollback",
    "protect",
    "change",
    "backup",
    "restore",
    "serve",
    "login",
    "logout",
    "whoami",
    "token",
    "trust",
    "allow",
    "audit",
    "webhook",
    "completion",
    "json-schema",
)
"""In the order in which the help lists them."""

CLIENT_COMMANDS = frozenset(
    ("export", "get", "run", "runs", "var", "return", "state", "explain", "login", "logout", "whoami", "completion")
)
"""The commands that configsvc-client has."""

_MODULES = {"import": "import_", "return": "return_", "json-schema": "json_schema", "sync": "sync_table"}
"""Every other command's module has exactly the command's name."""


class _LazyGroup(click.Group):
    """Loads commands on demand, and turns a Refusal into printed problems and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from configsvc.model.installation import FULL, installed_package

        return [name for name in COMMANDS if name in CLIENT_COMMANDS or installed_package() == FULL]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (COMMANDS if cmd_name in CLIENT_COMMANDS else self.list_commands(ctx)):
            return None
        members = vars(import_module(f"configsvc.cli.{_MODULES.get(cmd_name, cmd_name)}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from configsvc.model.problems import suggest

            ctx.fail(f"There is no command {args[0]!r}. {suggest(args[0], COMMANDS)}")
        if args[0] not in CLIENT_COMMANDS and not ctx.resilient_parsing:
            from configsvc.model.installation import require_full_package

            require_full_package(f"`ctx {args[0]}`")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        previous = warning_reporter.set(cache(lambda problem: print_problems([problem])))
        ctx.call_on_close(partial(warning_reporter.reset, previous))
        try:
            return super().invoke(ctx)
        except (Refusal, BadValue) as failure:
            refusal = failure if isinstance(failure, Refusal) else Refusal(failure.problem)
            print_problems(refusal.problems)
            ctx.exit(refusal.status)


def _print_version(context: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if not is_given or context.resilient_parsing:
        return
    from importlib.metadata import version

    from configsvc.model.installation import CLIENT, installed_package

    package = installed_package()
    click.echo(f"ctx, version {version(package)}" + f" ({CLIENT})" * (package == CLIENT))
    context.exit()


@click.group("ctx", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
@directory_option
def ctx() -> None:
    """Resolve, validate and export the contexts of your jobs.

    \b
    Example:
      ctx export --env Production
      ctx run --env Production --job load_employees -- printenv jdbc_url
    """
