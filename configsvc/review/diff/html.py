"""Render a whole Diff as one HTML page, without scripts or external resources. The template escapes all text."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from configsvc.model.diff import Diff
from configsvc.review.diff.display import format_value, visible
from configsvc.review.diff.outline import outline
from configsvc.review.diff.rollout_sections import without_finished
from configsvc.review.diff.rows import SIGNS, Phrase, Row, context_phrase, row


class _Line(NamedTuple):
    """A row of the grid: one variable in every environment."""

    variable: str
    context: Phrase
    cells: list[tuple[Row | None, str | None]]
    """For each environment, the change or else the unchanged value, if that is known."""


def html(diff: Diff, old_label: str, new_label: str) -> str:
    page, diff = outline(diff, old_label, new_label), without_finished(diff.apart_from_moves)
    names = sorted({new for _, new in diff.environments} | {change.environment for change in diff.changes})
    # With one pair of sides, the sections' own two columns are the grid.
    grid = _grid(diff, names) if len(names) > 1 and not page.between_environments else []
    environments = [visible(name) for name in names]
    return _template().render(page=page, grid=grid, environments=environments, signs=SIGNS)


def _grid(diff: Diff, environments: list[str]) -> list[_Line]:
    rows: dict[tuple[str, Phrase], dict[str, Row]] = defaultdict(dict)
    for change in sorted(diff.changes, key=lambda c: (c.variable, c.customer or "", c.job or "", c.instance or "")):
        rows[change.variable, context_phrase(change)][change.environment] = row(change, diff)

    def unchanged(key: tuple[str, str], context: Phrase) -> str | None:
        return format_value(diff.unchanged[key]) if key in diff.unchanged and not context else None

    return [
        _Line(visible(variable), context, [(found.get(e), unchanged((e, variable), context)) for e in environments])
        for (variable, context), found in rows.items()
    ]


@cache
def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("configsvc.review.diff", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("diff.html.jinja")
