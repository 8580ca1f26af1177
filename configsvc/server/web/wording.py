"""Problems are worded for the command line. On a page, they advise what can be done in a browser."""

from configsvc.model.problems import Problem

_HINTS = {
    "conflict": "It cannot be approved. Reject or withdraw it, and make the change again if it is still wanted.",
    "effect-changed": "This is what it would do now.",
    "nothing-published": "Publish the files with `ctx push`.",
    "per-customer": "Open the value for one customer.",
    "shared-change": "Roll back every environment, or set the old values on their pages. Compare shows them.",
    "unknown-change": "Changes lists those that reach a protected environment within your scope.",
    "unmarked-secret": (
        "A schema cannot be changed here. In the files, add `secret: true` and a reference, "
        "or `secret: false` if it is no secret, and push."
    ),
}


def for_a_page(problem: Problem) -> Problem:
    message = problem.message.replace("token needs --env.", "token needs an environment.")
    return problem._replace(message=message, hint=_HINTS.get(problem.code, problem.hint))
