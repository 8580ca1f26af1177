"""The table of commands. Each one's module is imported only when it is called, since every job pays for start-up."""

from importlib import import_module

import click

from configsvc.cli.options import directory_option
from configsvc.cli.output import print_problems
from configsvc.model.problems import BadValue, Refusal

COMMANDS = {
    "init": "init",
    "export": "export",
    "get": "export",
    "run": "run",
    "var": "variables",
    "return": "variables",
    "explain": "explain",
    "validate": "validate",
    "check": "check",
    "list": "browse",
    "show": "browse",
    "set": "edit",
    "unset": "edit",
    "env": "environments",
    "import": "imports",
    "scan": "scan",
    "sync": "tables",
    "status": "sync",
    "push": "sync",
    "pull": "sync",
    "diff": "diff",
    "impact": "impact",
    "promote": "promote",
    "log": "history",
    "blame": "history",
    "tag": "history",
    "rollback": "rollback",
    "protect": "changes",
    "change": "changes",
    "backup": "backup",
    "restore": "backup",
    "serve": "serve",
    "token": "access",
    "allow": "access",
    "audit": "access",
    "webhook": "webhooks",
    "completion": "editors",
    "json-schema": "editors",
}
"""Each command's module, in the order of the help."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"configsvc.cli.{COMMANDS[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from configsvc.model.problems import suggest

            ctx.fail(f"There is no command {args[0]!r}. {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (Refusal, BadValue) as failure:
            refusal = failure if isinstance(failure, Refusal) else Refusal(failure.problem)
            print_problems(refusal.problems)
            ctx.exit(refusal.status)


@click.group("ctx", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="configsvc")
@directory_option
def ctx() -> None:
    """Resolve, validate and export the contexts of your jobs.

    \b
    Example:
      ctx init demo && cd demo
      ctx export --env Production
    """
