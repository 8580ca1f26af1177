"""A Diff as a pull-request comment: it fits GitHub's limit, and says so where it had to be cut.

Whatever came from a user stands in a code span, where it can be no link, mention, image or HTML.
"""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from configsvc.model.diff import CHANGED, Diff
from configsvc.review.diff.display import shared_start
from configsvc.review.diff.outline import SIGNS, Named, Outline, Phrase, Row, Section, outline

LIMIT = 65_000
"""In bytes, which are never fewer than characters. GitHub takes 65,536, so a bot can add a line of its own."""

_LONGEST_TEXT = 240
_WIDEST_PAIR = 40
_MOST_JOBS_UNFOLDED = 20
_NOTE_OF_CUT = (
    "> **This comment is cut to fit:** {} not shown. `ctx diff` with `--format html` or `--format json` has them all."
)


class _Block(NamedTuple):
    head: str
    items: list[str]
    tail: str
    folded: bool

    def text(self, count: int) -> str:
        more = f"\n_… and {len(self.items) - count:,} more._\n" if count < len(self.items) else ""
        return f"\n{self.head}{''.join(self.items[:count])}{more}{self.tail}"


def markdown(diff: Diff, old_label: str, new_label: str) -> str:
    page = outline(diff, old_label, new_label)
    top = f"### {_code(page.old_label)} → {_code(page.new_label)}\n\n{page.summary}"
    if not diff.is_empty:
        top += f" **{page.jobs_title}.**"
    if page.references:
        top += f"\n\n⚠️ **{page.references_title}.**"
    blocks = [_table(section, page) for section in page.sections]
    if page.jobs:
        blocks.append(_jobs(page))
    counts = _fitting(blocks, LIMIT - _size(top + _NOTE_OF_CUT) - 40)
    if left_out := sum(len(block.items) for block in blocks) - sum(counts):
        top += "\n\n" + _NOTE_OF_CUT.format(f"{left_out:,} {'entry is' if left_out == 1 else 'entries are'}")
    return f"{top}\n" + "".join(block.text(count) for block, count in zip(blocks, counts, strict=True) if count)


def _fitting(blocks: list[_Block], room: int) -> list[int]:
    """How many items of each block to show. Each gets a fair share, so that no environment crowds another out."""
    ends = [list(accumulate(map(_size, block.items))) for block in blocks]
    counts = [0] * len(blocks)
    for folded in (False, True):
        waiting = sorted((at for at, block in enumerate(blocks) if block.folded == folded), key=lambda at: ends[at][-1])
        for done, at in enumerate(waiting):
            share = max(room // (len(waiting) - done), min(room, 2_000))
            counts[at] = bisect_right(ends[at], share - _size(blocks[at].text(0)))
            room -= _size(blocks[at].text(counts[at])) if counts[at] else 0
    return counts


def _table(section: Section, page: Outline) -> _Block:
    sides = f"{_code(page.old_label)} → {_code(page.new_label)}"
    header = _line(" ", section.heading, sides, "Notes") + "|:--" * 4 + "|\n"
    rows = [_row(row) for row in section.rows]
    title = f"{_phrase(section.title)} ({len(rows):,})"
    if section.folded:
        return _Block(f"<details><summary>{title}</summary>\n\n{header}", rows, "\n</details>\n", folded=True)
    return _Block(f"#### {title}\n\n{header}", rows, "", folded=False)


def _jobs(page: Outline) -> _Block:
    names = [f"{_code(job)}, " for job in page.jobs[:-1]] + [f"{_code(page.jobs[-1])}\n"]
    if len(names) > _MOST_JOBS_UNFOLDED:
        return _Block(f"<details><summary>{page.jobs_title}</summary>\n\n", names, "\n</details>\n", folded=False)
    return _Block(f"#### {page.jobs_title}\n\n", names, "", folded=False)


def _row(row: Row) -> str:
    flag = ["⚠️ **reference changed**"] if row.reference else []
    return _line(SIGNS[row.kind], _code(row.subject), _values(row), "; ".join([*flag, *map(_phrase, row.notes)]))


def _values(row: Row) -> str:
    """A comment is narrow: with a column for each side, two URLs would push the notes out of sight."""
    old, new = (value.text if value else "" for value in (row.old, row.new))
    if row.kind != CHANGED or not (old or new):
        return _value(old or new, 0) if old or new else ""
    before, after = (_value(text, shared_start(old, new)) if text else "_not set_" for text in (old, new))
    return f"{before} →{'<br>' if len(old + new) > _WIDEST_PAIR else ' '}{after}"


def _value(text: str, same: int) -> str:
    """Of a long value, the stretch where it starts to differ."""
    if len(text) <= _LONGEST_TEXT:
        return _code(text)
    start = max(0, same - _LONGEST_TEXT // 4)
    end = start + _LONGEST_TEXT // 2
    return f"{'…' * (start > 0)}{_code(text[start:end])}{'…' * (end < len(text))} ({len(text):,} characters)"


def _line(*cells: str) -> str:
    # A name may hold a backslash before a bar, on whose meaning readers disagree. Values never do.
    escaped = (cell.replace("\\|", "\\\\u007c").replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(escaped)} |\n"


def _phrase(phrase: Phrase) -> str:
    return "".join(_code(part.text) if isinstance(part, Named) else part for part in phrase)


def _code(text: str) -> str:
    shown = text[:_LONGEST_TEXT] or " "
    # GitHub takes no fence of more than 80 backticks for one.
    shown = re.sub("`{40,}", lambda run: "\\u0060" * len(run[0]), shown)
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    padding = " " if shown.strip() and shown != shown.strip("` ") else ""
    return f"{fence}{padding}{shown}{padding}{fence}{'…' * (len(text) > _LONGEST_TEXT)}"


def _size(text: str) -> int:
    return len(text.encode())
