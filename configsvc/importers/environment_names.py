"""Which row of a sheet is its header, and what each heading means. In doubt, a heading is no environment."""

import re
from collections.abc import Iterable

from configsvc.formats.csv_rows import Row

_HEADINGS = {
    "name": r"(context )?((variable|var|parameter|param|property|setting)s?( name)?|key|name)|nom|nombre|variablenname",
    "group": r"(context )?group( name)?|groupe|gruppe|grupo",
    "type": r"(data ?)?type|typ|tipo",
    "description": r"descriptions?|desc|comments?|notes?|remarks?|purpose|beschreibung|kommentar|commentaire",
    "secret": r"(is )?(secret|sensitive|password)",
    "default": r"default( value)?",
    "value": r"((context|variable|parameter) )?values?|wert|valeur|valor",
    "where": r"(environment|env|stage)( name)?|umgebung|environnement|entorno",
    "whose": r"(job|instance|customer|tenant)( name)?",
    "ignored": r"#.*|no|nr|id|row|owner|status|example|required|mandatory|used (by|in)|date|author|unit|category"
    r"|(last )?(changed|updated|modified)( by| on| at)?",
}
_STAGE = re.compile(
    r"dev|devel|develop(ment)?|local|sandbox|sbx|te?st|testing|qa|qas|qs|qual|quality|uat|sit|int|integ(ration)?|acc"
    r"|acceptance|stage|staging|stg|(pre|non)?pro?d|pro|ppd|(pre)?production|live|dr|demo|training|perf|ci|hotfix"
    r"|entwicklung|produktion|abnahme|d[eé]veloppement|rec|recette|préprod|desarrollo|pruebas|producci[oó]n|hml"
)
_QUALIFIER = re.compile(r"pre|non|eu|us|uk|emea|apac|east|west|north|south|[a-d]")
_FILLER = re.compile(r"(?<![^\W_])(values?|wert|valeur|env|environment)(?![^\W_])|[()\[\]:]", re.IGNORECASE)


def header_of(rows: list[Row]) -> Row | None:
    """The first row with a heading for the names. A title such as `Name;Billing` is narrower than the next one."""
    widths = [
        (row, sum(map(bool, roles)))
        for row in rows[:50]
        if "name" in (roles := roles_in(row)) and {"environment", "value", "default"} & set(roles)
    ]
    if not widths:
        return None
    first, least = widths[0]
    return next((row for row, width in widths if width > least), first)


def roles_in(header: Row) -> list[str | None]:
    """For each column one of the headings, `environment` for any other, or None if it has none."""
    return [_role(cell) for cell in header.cells]


def _role(cell: str) -> str | None:
    heading = " ".join(re.split(r"[\s_-]+", cell.lower().strip().rstrip(" :?*.")))
    return next((role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, heading)), None) or (
        "environment" if heading else None
    )


def environment_in(heading: str, known: Iterable[str]) -> str | None:
    """`Dev Value` is Dev. `known` are the names that are environments whatever they look like."""
    names, whole = {name.casefold() for name in known}, " ".join(heading.split())
    if whole.casefold() in names:
        return whole
    name = " ".join(_FILLER.sub(" ", whole).split()).strip(" _-")
    words = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if not _QUALIFIER.fullmatch(word)]
    return name if name.casefold() in names or (words and all(map(_STAGE.fullmatch, words))) else None
