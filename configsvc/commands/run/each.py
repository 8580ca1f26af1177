"""Turn the rows of `ctx run --each` into job starts, by matching each column to a variable or to the customer."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from configsvc.commands.run.contexts import ContextCache
from configsvc.commands.run.rows_file import Rows, read_rows
from configsvc.commands.run.start import MAX_PROBLEMS, Start
from configsvc.model.definitions import Assignment, Layer, Origin, Reading
from configsvc.model.problems import BadValue, Problem, Refusal, suggest
from configsvc.resolve.plan import Selection
from configsvc.resolve.run_overrides import Names

_CUSTOMER = "customer"


class RowBinder:
    def __init__(
        self,
        file: Path,
        selection: Selection,
        sets: Sequence[Assignment],
        contexts: ContextCache,
        with_job: Callable[[Selection], Selection],
        ignored: Sequence[str] = (),
    ) -> None:
        """`with_job` adds the job that the command names. `ignored` lists the headings of columns to skip."""
        self._file = str(file)
        self._selection = selection
        self._sets = sets
        self._contexts = contexts
        self._with_job = with_job
        self._ignored = ignored

    def starts(self) -> tuple[list[Start], list[Problem]]:
        """Return a start for each valid row, and the problems of the other rows with the file's warnings."""
        file, found = self._file, read_rows(Path(self._file), self._header_score, self._ignored)
        column, named = self._customer_column(found), self._selection.customer
        problems, rows = list(found.problems), []
        for line, cells in found.rows:
            customer = named if column is None else cells[column].strip()
            if customer == "" or (named and customer != named):
                message = (
                    f"The row is not for {named}, the customer of this run." if named else "The row names no customer."
                )
                problems.append(Problem("bad-customer", message, "Correct the row.", file, line))
            else:
                rows.append((line, customer, cells))
        del problems[MAX_PROBLEMS:]
        if problems and not rows:
            raise Refusal(*problems)
        first_line, first_customer = rows[0][:2] if rows else (None, named)
        try:
            selection = self._with_job(self._selection._replace(customer=first_customer))
            keys = self._columns(Names(self._contexts.plan(selection)), found, column)
        except Refusal as refusal:
            located = Start(self._selection, (), file, first_line).located(refusal.problems)
            raise Refusal(*problems, *(self._with_column_hint(problem, found, column) for problem in located)) from None
        return [
            Start(
                selection._replace(customer=customer),
                [
                    *(Assignment(k, Reading(cells[n]), Origin(Layer.SET, file, line)) for k, n in keys.items()),
                    *self._sets,
                ],
                file,
                line,
            )
            for line, customer, cells in rows
        ], problems + found.warnings

    def _customer_column(self, found: Rows) -> int | None:
        """Find the column that selects the customer. If there are no customers, it may set a variable instead."""
        column = next((n for n, name in enumerate(found.names) if name.casefold() == _CUSTOMER), None)
        if column is None or not self._key(found.names[column]):
            return column
        customer = next(filter(None, (cells[column].strip() for _, cells in found.rows)), _CUSTOMER)
        try:
            self._contexts.plan(self._with_job(self._selection._replace(customer=customer)))
        except Refusal as refusal:
            if any(p.code == "unknown-customer" and p.hint == suggest(customer, ()) for p in refusal.problems):
                return None
        return column

    def _with_column_hint(self, problem: Problem, found: Rows, column: int | None) -> Problem:
        if problem.code == "unknown-customer" and column is not None and (key := self._key(found.names[column])):
            return problem._replace(hint=f"{problem.hint} To give only the variable, name the column {key}.")
        return problem

    def _key(self, name: str) -> str | None:
        try:
            return self._names.find(self._names.in_own_case(name)) if self._names else None
        except BadValue:
            return name

    def _header_score(self, name: str) -> int:
        """Score a cell as a heading. An exact name beats one in another case, which could be a title."""
        if not self._key(name):
            return 2 * (name.casefold() == _CUSTOMER)
        with suppress(BadValue):
            return 2 if self._names and self._names.in_own_case(name) == name else 1
        return 1

    @cached_property
    def _names(self) -> Names | None:
        try:
            return Names(self._contexts.plan(self._with_job(self._selection)))
        except Refusal as refusal:
            if self._selection.customer or refusal.problems[0].code != "forbidden":
                raise
        return None  # A token for certain customers gets no plan until a row names one.

    def _columns(self, known: Names, found: Rows, customer: int | None) -> dict[str, int]:
        """Map each variable's key to the column that sets it."""
        problems = []
        columns: dict[str, int] = {}
        for column, heading in enumerate(found.names):
            try:
                name = known.in_own_case(heading)
                key = known.find(name) if column == customer else known.bind(name)
                if key and (key in columns or any(key == known.find(given.name) for given in self._sets)):
                    raise BadValue("duplicate-key", f"{key} is given by two columns, or by --set too.", "Keep one.")
            except BadValue as failure:
                hint = f"{failure.problem.hint} To leave the column out, add --ignore-column {shlex.quote(heading)}."
                problems.append(failure.problem._replace(hint=hint.strip(), file=self._file, line=found.header_line))
            else:
                columns |= {key: column} if key else {}
        if problems:
            raise Refusal(*problems)
        return columns
