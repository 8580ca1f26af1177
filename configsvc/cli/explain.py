"""`ctx explain`."""

from collections.abc import Iterator
from functools import partial

import click

from configsvc.cli.shared.invocation import stores
from configsvc.cli.shared.options import completer_for, format_option, now_option, reveal_option
from configsvc.cli.shared.output import display_value, print_json, print_lines, print_problems, printable, styled
from configsvc.cli.shared.selection import Request, request_options
from configsvc.commands.explain import Step
from configsvc.commands.explain import explain as explain_value
from configsvc.commands.shared.planners import Planner
from configsvc.model.data import Data
from configsvc.model.definitions import Definition, Layer, Literal, Reading, describe
from configsvc.model.rollouts import StagesBegun
from configsvc.model.values import Value
from configsvc.resolve.plan import Plan

_LAYERS = {
    Layer.DEFAULT: "the schema's default",
    Layer.GROUP: "the group file",
    Layer.JOB: "the job's override",
    Layer.INSTANCE: "the instance's override",
    Layer.CUSTOMER: "the customer's override",
    Layer.CUSTOMER_JOB: "the customer's override for the job",
    Layer.STATE: "kept between runs",
    Layer.LOAD: "a loaded file",
    Layer.PARENT: "passed down",
    Layer.SET: "the command line",
}


@click.command()
@click.argument("name", metavar="[GROUP.]NAME", shell_complete=completer_for("variables"))
@partial(request_options, masks=lambda options: not options["reveal"])
@now_option
@format_option("text", "json")
@reveal_option
def explain(request: Request, name: str, output: str, reveal: bool) -> None:
    """Show where a value came from, what it overrode and what it was computed from.

    \b
    Example:
      ctx explain pool_max --env Production --job load_employees
    """
    steps, warnings = explain_value(*request, name, reveal, _without_rollouts)
    print_problems(warnings)
    if output == "json":
        first, *rest = (_record(step, reveal) for step in steps)
        print_json(first | {"computed_from": list(rest)})
    else:
        print_lines(line for step in steps for line in _lines(step, reveal))


def _without_rollouts(plan: Plan) -> Planner:
    at = str(plan.revision) if plan.revision else None
    return stores().live_planner(at, draft=at is None, viewing=True, when=StagesBegun())


def _data(value: Value, reveal: bool) -> Data:
    return value.reveal() if reveal else value.masked().reveal()


def _lines(step: Step, reveal: bool) -> Iterator[str]:
    value, winner = step.value, step.value.definition
    yield styled(printable(f"{value.variable.key} = {display_value(_data(value, reveal))}"), bold=True)
    facts = [("set in", _location(winner) if winner else "nowhere: it is optional")]
    if winner and not isinstance(winner.source, Literal | Reading):
        facts.append(("as", describe(winner)))
    if rollout := step.rollout:
        facts.append(("rollout", f"{rollout.name}, in stage {rollout.stage}"))
        if replaced := rollout.replaces:
            facts.append(("replaces", f"{describe(replaced, value.secret)}, in {_location(replaced)}"))
    facts += [
        ("overrides", f"{describe(overridden, value.secret)}, in {_location(overridden)}")
        for overridden in step.overridden
    ]
    if step.inputs:
        facts.append(("computed from", ", ".join(step.inputs)))
    yield from (printable(f"  {label:<14}{text}") for label, text in facts)


def _location(definition: Definition) -> str:
    origin = definition.origin
    if origin.is_fallback:
        return f"{origin} (the schema's fallback, which {origin.environment} takes)"
    if origin.rollout:
        return f"{origin} (a rollout, in place of {_LAYERS[origin.layer]})"
    return f"{origin} ({_LAYERS[origin.layer]})"


def _record(step: Step, reveal: bool) -> dict[str, Data]:
    value = step.value

    def definition_record(definition: Definition) -> dict[str, Data]:
        layer, file, line, _ = definition.origin
        written = describe(definition, value.secret)
        record: dict[str, Data] = {"file": file, "line": line, "layer": layer.name.lower(), "definition": written}
        return record | {"fallback": True} if definition.origin.is_fallback else record

    record: dict[str, Data] = {
        "variable": value.variable.key,
        "value": _data(value, reveal),
        "secret": value.secret,
        "origin": definition_record(value.definition) if value.definition else None,
        "overrides": [definition_record(overridden) for overridden in step.overridden],
        "inputs": list(step.inputs),
    }
    if rollout := step.rollout:
        replaced = definition_record(rollout.replaces) if rollout.replaces else None
        record["rollout"] = {"name": rollout.name, "stage": rollout.stage, "replaces": replaced}
    return record
