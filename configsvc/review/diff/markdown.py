"""Render a Diff as a pull-request comment. It is truncated to GitHub's size limit, with a note if that happens.

All text from users is put in code spans, where it cannot become a link, a mention, an image or HTML.
"""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from configsvc.model.diff import CHANGED, Diff
from configsvc.review.diff.display import common_prefix_length
from configsvc.review.diff.outline import Outline, outline
from configsvc.review.diff.rows import SIGNS, Named, Phrase, Row, Section

LIMIT = 65_000
"""The size limit in bytes. GitHub accepts 65,536 characters, which leaves space for a bot to add a line."""

_MAX_TEXT_LENGTH = 240
_MAX_PAIR_WIDTH = 40
_MAX_JOBS_UNFOLDED = 20
_TRUNCATION_NOTE = (
    "> **This comment is truncated:** {} not shown. `ctx diff` with `--format html` or `--format json` has them all."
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
    counts = _counts_that_fit(blocks, LIMIT - _size(top + _TRUNCATION_NOTE) - 40)
    if left_out := sum(len(block.items) for block in blocks) - sum(counts):
        top += "\n\n" + _TRUNCATION_NOTE.format(f"{left_out:,} {'entry is' if left_out == 1 else 'entries are'}")
    return f"{top}\n" + "".join(block.text(count) for block, count in zip(blocks, counts, strict=True) if count)


def _counts_that_fit(blocks: list[_Block], bytes_left: int) -> list[int]:
    """Return how many items of each block to show. Each gets a fair share, so no environment crowds out another."""
    ends = [list(accumulate(map(_size, block.items))) for block in blocks]
    counts = [0] * len(blocks)
    for folded in (False, True):
        by_size = sorted((at for at, block in enumerate(blocks) if block.folded == folded), key=lambda at: ends[at][-1])
        for done, at in enumerate(by_size):
            share = max(bytes_left // (len(by_size) - done), min(bytes_left, 2_000))
            counts[at] = bisect_right(ends[at], share - _size(blocks[at].text(0)))
            bytes_left -= _size(blocks[at].text(counts[at])) if counts[at] else 0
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
    if len(names) > _MAX_JOBS_UNFOLDED:
        return _Block(f"<details><summary>{page.jobs_title}</summary>\n\n", names, "\n</details>\n", folded=False)
    return _Block(f"#### {page.jobs_title}\n\n", names, "", folded=False)


def _row(row: Row) -> str:
    flag = [f"⚠️ **{row.flag}**"] if row.flag else []
    return _line(SIGNS[row.kind], _code(row.subject), _values(row), "; ".join([*flag, *map(_phrase, row.notes)]))


def _values(row: Row) -> str:
    """Format both values in one cell. With a column for each, two URLs would push the notes out of view."""
    old, new = (value.text if value else "" for value in (row.old, row.new))
    if row.kind != CHANGED or not (old or new):
        return _value(old or new, 0) if old or new else ""
    before, after = (_value(text, common_prefix_length(old, new)) if text else "_not set_" for text in (old, new))
    return f"{before} →{'<br>' if len(old + new) > _MAX_PAIR_WIDTH else ' '}{after}"


def _value(text: str, same: int) -> str:
    """Format a value. For a long one, show only the part where it starts to differ."""
    if len(text) <= _MAX_TEXT_LENGTH:
        return _code(text)
    start = max(0, same - _MAX_TEXT_LENGTH // 4)
    end = start + _MAX_TEXT_LENGTH // 2
    return f"{'…' * (start > 0)}{_code(text[start:end])}{'…' * (end < len(text))} ({len(text):,} characters)"


def _line(*cells: str) -> str:
    # A name may hold a backslash before a bar, which Markdown parsers read differently. Values never do.
    escaped = (cell.replace("\\|", "\\\\u007c").replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(escaped)} |\n"


def _phrase(phrase: Phrase) -> str:
    return "".join(_code(part.text) if isinstance(part, Named) else part for part in phrase)


def _code(text: str) -> str:
    shown = text[:_MAX_TEXT_LENGTH] or " "
    # GitHub does not recognise a fence of more than 80 backticks.
    shown = re.sub("`{40,}", lambda run: "\\u0060" * len(run[0]), shown)
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    padding = " " if shown.strip() and shown != shown.strip("` ") else ""
    return f"{fence}{padding}{shown}{padding}{fence}{'…' * (len(text) > _MAX_TEXT_LENGTH)}"


def _size(text: str) -> int:
    return len(text.encode())
