"""A browser's sign-in to the pages, without a browser."""

import re

import requests


class Browser(requests.Session):
    """A path that starts with a slash is on the server."""

    def __init__(self, url):
        super().__init__()
        self.trust_env = False
        self.url = url
        self.csrf = None

    def request(self, method, url, **options):
        return super().request(method, self.url + url if url.startswith("/") else url, **{"timeout": 60} | options)


def signed_in(project, token=None):
    """To a `Hosted` project, as its admin unless a token is given. `.csrf` is what its forms must send."""
    browser = Browser(project.server.url)
    form = {"project": project.name, "token": token or project.token}
    reply = browser.post("/ui/sign-in", data=form, allow_redirects=False)
    assert reply.status_code == 303, reply.text
    found = re.search(r'name="csrf" value="(\w+)"', browser.get(reply.headers["location"]).text)
    browser.csrf = found and found[1]
    return browser
