"""`ctx trust`."""

from pathlib import Path

import click

from configsvc.cli.shared.invocation import author, stores
from configsvc.cli.shared.options import format_option, name_option, store_options
from configsvc.cli.shared.output import print_json, print_table, say
from configsvc.model.access import ROLES, Grant
from configsvc.model.encoding import decode_file
from configsvc.model.trusts import MAX_FILE_LENGTH, Accepted, Trust, bad_trust
from configsvc.store import wire


@click.group()
def trust() -> None:
    """Let workloads log in with their platform's JWTs, as from Kubernetes, GitHub Actions or GitLab CI.

    \b
    Example:
      ctx trust list
    """


@trust.command()
@click.argument("name")
@store_options
@click.option("--issuer", metavar="URL", required=True, help="The JWTs' issuer, whose keys the server downloads.")
@click.option("--audience", required=True, help="The audience that the JWTs must be for.")
@click.option(
    "--claim",
    "claims",
    metavar="KEY=PATTERN",
    multiple=True,
    help="A claim that the JWTs must have. * matches any text. At least one is needed, and all must match.",
)
@click.option(
    "--role",
    "roles",
    type=click.Choice(ROLES),
    multiple=True,
    required=True,
    help="A role to grant, other than approver. Can be repeated.",
)
@name_option("--env", "environments", "Only this environment. Can be repeated.", multiple=True)
@name_option("--job", "jobs", "Only this job. Can be repeated.", multiple=True)
@name_option("--customer", "customers", "Only this customer. Can be repeated.", multiple=True)
@click.option("--ca-file", type=Path, metavar="FILE", help="The PEM file of the issuer's private CA.")
@click.option("--keys-file", type=Path, metavar="FILE", help="The issuer's JWK Set, if the server cannot download it.")
@format_option("text", "json")
def add(
    name: str,
    issuer: str,
    audience: str,
    claims: tuple[str, ...],
    ca_file: Path | None,
    keys_file: Path | None,
    output: str,
    **grant: tuple[str, ...],
) -> None:
    """Give roles to the workloads whose JWTs have this issuer, audience and claims.

    \b
    Example:
      ctx trust add ci --issuer https://gitlab.com --audience ctx --claim project_path=acme/etl --role editor
    """
    accepted = Accepted(issuer, audience, _patterns(claims), _read(ca_file), _read(keys_file))
    added = stores().open(create=True).trusts.add(name, accepted, Grant(**grant), author())
    if output == "json":
        print_json(wire.to_json(added))
    say(f"Added {name}. Its workloads log in with a JWT for the audience {audience}.")


@trust.command("list")
@store_options
@format_option("table", "json")
def list_trusts(output: str) -> None:
    """List the trusts.

    \b
    Example:
      ctx trust list
    """
    found = stores().store.trusts.all()
    if output == "json":
        print_json(wire.to_json(wire.Trusts(found)))
    else:
        columns = "Name", "Issuer", "Audience", "Claims", "Roles", "Environments", "Jobs", "Customers"
        print_table(columns, map(_row, found))


@trust.command()
@click.argument("name")
@store_options
def remove(name: str) -> None:
    """Remove a trust. All replicas refuse its workloads immediately.

    \b
    Example:
      ctx trust add trial --issuer https://gitlab.com --audience ctx --claim project_id=42 --role viewer
      ctx trust remove trial
    """
    stores().store.trusts.remove(name, author())
    say(f"Removed {name}.")


def _patterns(claims: tuple[str, ...]) -> dict[str, str]:
    patterns: dict[str, str] = {}
    for claim in claims:
        name, _, pattern = map(str.strip, claim.partition("="))
        if not (name and pattern):
            raise bad_trust("Write a claim as KEY=PATTERN, such as repository=acme/etl.")
        if name in patterns:
            raise bad_trust(f"The claim {name} is given twice.", "To accept either value, add a trust for each.")
        patterns[name] = pattern
    return patterns


def _read(file: Path | None) -> str | None:
    if file is None:
        return None
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_LENGTH + 1)
    except OSError as failure:
        raise bad_trust(f"{file} cannot be read: {failure.strerror}.") from None
    if len(content) > MAX_FILE_LENGTH:
        raise bad_trust(f"{file} is over the limit of {MAX_FILE_LENGTH} bytes.")
    return decode_file(content).text


def _row(item: Trust) -> list[str]:
    issuer, audience, claims, _, keys = item.accepted
    patterns = ", ".join(f"{name}={pattern}" for name, pattern in claims.items())
    grant = (", ".join(names) or "all" for names in item.grant)
    return [item.name, f"{issuer} (keys given)" if keys else issuer, audience, patterns, *grant]
