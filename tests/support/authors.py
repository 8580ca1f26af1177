"""Lets tests that name their authors run through a server, where the author is the token."""

import re


class Authors:
    def __init__(self, hosted):
        self._hosted = hosted
        self._tokens = {}

    def environ(self, author):
        name = re.sub(r"\W", "_", author)
        if name not in self._tokens:
            self._tokens[name] = self._hosted.new_token("admin", name=name)
        return self._hosted.environ | {"CTX_TOKEN": self._tokens[name]}
