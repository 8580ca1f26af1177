"""Recognise the name of an environment in a column heading, a file name or a folder name.

An unfamiliar name is not treated as an environment.
"""

import re
from collections.abc import Iterable

_STAGE = re.compile(
    r"dev|devel|develop(ment)?|local|sandbox|sbx|te?st|testing|qa|qas|qs|qual|quality|uat|sit|int|integ(ration)?|acc"
    r"|acceptance|stage|staging|stg|(pre|non)?pro?d|pro|ppd|(pre)?production|live|dr|demo|training|perf|ci|hotfix"
    r"|entwicklung|produktion|abnahme|d[eé]veloppement|rec|recette|préprod|desarrollo|pruebas|producci[oó]n|hml"
)
_SYNONYMS = {
    "development": "dev|devel|develop(ment)?|entwicklung|d[eé]veloppement|desarrollo",
    "test": "te?st|testing|pruebas",
    "quality": "qas?|qual(ity)?",
    "integration": "int|integ(ration)?",
    "acceptance": "acc(eptance)?",
    "recette": "rec(ette)?",
    "sandbox": "sandbox|sbx",
    "staging": "stage|staging|stg",
    "preproduction": "pr[eé][ _-]?(pro?d|production)|ppd",
    "production": "pro?d|produ[ck]tion|producci[oó]n",
}
_QUALIFIER = re.compile(r"pre|non|eu|us|uk|emea|apac|east|west|north|south|[a-d]")
_FILLER = re.compile(r"(?<![^\W_])(values?|wert|valeur|env|environment)(?![^\W_])|[()\[\]:]", re.IGNORECASE)
_PRODUCTION = re.compile(r"(^|[^a-z])(prod(?!u[ck]t(?!ion|iv))|prd|live)", re.IGNORECASE)
_NOT_PRODUCTION = re.compile(r"(^|[^a-z])(pr[eé]|non|not)[ _.-]*(prod|prd|live)", re.IGNORECASE)


def is_production(name: str) -> bool:
    """Return whether a name stands for production, as PRD_EU does and pre_prod does not."""
    return bool(_PRODUCTION.search(name)) and not _NOT_PRODUCTION.search(name)


def environment_in(heading: str, known: Iterable[str]) -> str | None:
    """Return the environment that the text names, such as Dev for `Dev Value`. Any name in `known` counts as one."""
    names, whole = {name.casefold() for name in known}, " ".join(heading.split())
    if whole.casefold() in names:
        return whole
    name = " ".join(_FILLER.sub(" ", whole).split()).strip(" _-")
    words = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if not _QUALIFIER.fullmatch(word)]
    return name if name.casefold() in names or (words and all(map(_STAGE.fullmatch, words))) else None


def stage_of(name: str) -> str | None:
    """Return the stage that an environment's whole name stands for, such as `production` for PRD."""
    return next((stage for stage, words in _SYNONYMS.items() if re.fullmatch(words, name, re.IGNORECASE)), None)
