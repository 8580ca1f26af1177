"""The documented size limits. Larger input is refused before it can use up time or memory."""

from configsvc.model.problems import BadValue

KIB = 1024
MIB = 1024 * KIB

DOCUMENT_BYTES = MIB
VALUE_BYTES = 256 * KIB
EXPRESSION_BYTES = 4 * KIB
EXPRESSION_WORK_BYTES = 4 * MIB
COMPUTED_BYTES = 32 * MIB
NESTING = 32
DOCUMENT_NODES = 100_000
NUMBER_DIGITS = 1000
REVISION_DOCUMENTS = 50_000
REVISION_BYTES = 64 * MIB
ROLLOUTS = 200
ROLLOUT_COMBINATIONS = 500
ROLLOUT_STAGES = 20
ROLLOUT_SUCCESSES = 1000


def format_size(size: int) -> str:
    """Format a number of bytes as MiB or KiB."""
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"


def too_large(what: str, limit: int) -> BadValue:
    return BadValue("limit", f"{what} is over the limit of {format_size(limit)}.", "Make it smaller, or split it.")


def too_deep() -> BadValue:
    return BadValue("limit", f"The nesting is over the limit of {NESTING} levels.", "Flatten it.")
