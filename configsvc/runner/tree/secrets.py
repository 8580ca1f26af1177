"""Detect whether data contains one of a job tree's secrets, in any form that would be masked in a job's output."""

import re
from collections.abc import Iterable
from functools import cached_property

from configsvc.model.data import Data, texts_in
from configsvc.resolve.parent_values import Passed
from configsvc.runner.tree.record import RunRecord

_MIN_SUBSTRING_LENGTH = 6
"""A secret at least this long does not occur inside other text by chance. A shorter one must match a whole word."""


class Secrets:
    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = set(texts)

    @cached_property
    def _variants(self) -> set[bytes]:
        from configsvc.runner.masking import spellings

        return {*spellings(self._texts), *(_bytes(text.strip() or text) for text in self._texts)}

    def occur_in(self, data: Data) -> bool:
        return any(
            secret in text
            and (len(secret) >= _MIN_SUBSTRING_LENGTH or re.search(rb"(?<!\w)%b(?!\w)" % re.escape(secret), text))
            for text in map(_bytes, texts_in(data))
            for secret in self._variants
        )


def secrets_of(node: RunRecord, variables: Iterable[Passed]) -> Secrets:
    return Secrets([*node.secrets, *secret_texts(variables)])


def secret_texts(items: Iterable[Passed]) -> list[str]:
    return [text for item in items if item.secret for text in texts_in(item.value.reveal())]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
