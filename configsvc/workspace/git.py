"""What git knows of a workspace, which may lie anywhere in its repository. Nothing here changes the repository.

Without git, a repository or a commit, a question has an empty answer; only `documents_at` refuses.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from configsvc.documents.contents import TOP_FOLDERS, InMemory, is_document, walk
from configsvc.model.problems import Problem, Refusal

COMMIT = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")

_LINK = "120000"
_DEEPEST = 6
_RECENT_MOVES = 200
_RECENT_VERSIONS = 50
_RECENT_COMMITS = 20
_MOST_PATHS = 200


def documents_at(root: Path, ref: str) -> dict[str, bytes]:
    """As InMemory takes them: a folder that git holds without any document in it is a path that ends in a slash."""
    repository = Repository(root)
    if commit := repository.commit(ref):
        return repository.documents(commit)
    if repository.prefix is None:
        hint = "Install git, and run this in a clone that `git status` accepts."
        raise Refusal(Problem("no-git", f"git finds no repository at {root}.", hint))
    hint = "Check its spelling. A CI clone may have to fetch it first, and knows other branches as origin/NAME."
    raise Refusal(Problem("unknown-git-ref", f'git knows no commit "{ref}".', hint))


class Repository:
    def __init__(self, root: Path, environ: Mapping[str, str] = os.environ) -> None:
        self._root = root
        self._environ = dict(environ)
        if "GIT_WORK_TREE" not in environ:
            # A hook is given this, and git would then take a workspace in a subfolder for the top.
            self._environ.pop("GIT_DIR", None)
        self._documents: dict[str, dict[str, bytes]] = {}

    @cached_property
    def prefix(self) -> str | None:
        """The workspace's path in the repository. None if there is no repository."""
        output = self._output("rev-parse", "--show-prefix")
        return None if output is None else os.fsdecode(output).removesuffix("\n")

    @cached_property
    def head(self) -> str | None:
        return self.commit("HEAD")

    @cached_property
    def is_shallow(self) -> bool:
        return self._text("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def ancestry(self) -> set[str]:
        """HEAD and its ancestors. In a shallow clone, also the parents that its oldest commits name."""
        if not self.head:
            return set()
        commits = set(self._text("rev-list", self.head, "--").split())
        if self.is_shallow:
            for oldest in self._objects(self._text("rev-list", "--max-parents=0", self.head, "--").split()):
                header = oldest.partition(b"\n\n")[0]
                commits.update(parent.decode() for parent in re.findall(rb"(?m)^parent (\w+)$", header))
        return commits

    def commit(self, ref: str) -> str | None:
        """The commit that a user's text names, if this clone has it."""
        if not ref.isprintable() or ref.startswith("-"):
            return None
        found = self._text("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return found if COMMIT.fullmatch(found) else None

    def lacks(self, commit: str, ancestor: str) -> bool:
        """Whether a commit is known not to descend from another. A clone without either cannot know."""
        done = self._run("merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)
        return done is not None and done.returncode == 1

    def would_add(self, path: str) -> bool:
        """Whether a file is known to be in the work tree, and either tracked or not ignored."""
        done = self._run("check-ignore", "--quiet", "--", f"./{path}")
        return done is not None and done.returncode == 1

    def user(self) -> str | None:
        return self._text("config", "user.name") or self._text("config", "user.email") or None

    def author(self, commit: str) -> str | None:
        return self._text("rev-list", "-1", "--format=%an <%ae>", commit, "--").partition("\n")[2] or None

    def authors(self, since: str | None, paths: Sequence[str]) -> list[str]:
        """Of the commits after `since` that wrote any of these files, the latest first."""
        commits = f"{since}..HEAD" if since else "HEAD"
        return list(dict.fromkeys(self._log("%an <%ae>", paths, "--full-history", "--no-merges", commits)))

    def commits(self, paths: Sequence[str]) -> list[str]:
        """The latest that wrote any of these files."""
        return self._log("%H", paths, f"-{_RECENT_COMMITS}", "HEAD")

    def commits_after(self, commit: str) -> list[str]:
        """Those up to HEAD that wrote a document, the oldest first."""
        return self._log("%H", TOP_FOLDERS, "--full-history", "--reverse", f"{commit}..HEAD")

    def committed(self, path: str) -> bytes | None:
        """A file of the workspace as HEAD holds it."""
        return self._output("cat-file", "blob", f"{self.head}:./{path}") if self.head else None

    def versions(self, path: str) -> list[bytes]:
        """What a file of the workspace held in the latest commits that wrote it."""
        options = (f"-{_RECENT_VERSIONS}", "--no-show-signature", "--format=%H", "--diff-filter=AM")
        commits = self._text("log", *options, "HEAD", "--", path).split()
        return list(self._objects([f"{commit}:./{path}" for commit in commits])) if commits else []

    def has_replaced_files_since(self, time: float) -> bool:
        """Whether the reflog shows a stash, a reset, or a checkout of another commit."""
        log = self._text("reflog", "show", f"-{_RECENT_MOVES}", "--date=unix", "--format=%H %gd %gs", "HEAD", "--")
        moves = re.findall(r"(?m)^(\w+) HEAD@\{(\d+)\} (\w*)", log)
        return any(
            int(when) >= int(time) and (action == "reset" or (action == "checkout" and commit != before))
            for (commit, when, action), (before, _, _) in pairwise(moves)
        )

    def documents(self, commit: str) -> dict[str, bytes]:
        if commit not in self._documents:
            files = dict(self._files(commit, "", commit, "--", *TOP_FOLDERS))
            paths = list(walk(InMemory(dict.fromkeys(files, b""))))
            found = dict(zip(paths, self._objects([files[path] for path in paths]), strict=True))
            held = InMemory(found)
            folders = {path.rpartition("/")[0] for path in files.keys() - found.keys()}
            self._documents[commit] = found | {f"{name}/": b"" for name in folders if name and not held.entries(name)}
        return self._documents[commit]

    def _log(self, format: str, paths: Sequence[str], *options: str) -> list[str]:
        named = paths if len(paths) <= _MOST_PATHS else TOP_FOLDERS
        log = self._text(
            "--literal-pathspecs", "log", "--no-show-signature", f"--format={format}", *options, "--", *named
        )
        return log.split("\n") if log else []

    def _files(self, commit: str, folder: str, *tree: str) -> Iterator[tuple[str, str]]:
        """Each file's path and object. Links are followed, as they are on disk."""
        for row in self._required("ls-tree", "-r", "-z", *tree).split(b"\0")[:-1]:
            facts, _, name = os.fsdecode(row).partition("\t")
            (mode, kind, found), path = facts.split(), folder + name
            if mode == _LINK:
                kind, found = self._target(commit, path)
            if kind == "blob":
                yield path, found
            elif kind == "tree" and path.count("/") < _DEEPEST:
                yield from self._files(commit, f"{path}/", "--full-tree", found)
            elif is_document(path.rpartition("/")[2]):
                message = f"In the commit {commit[:10]}, this is a link to something that git does not hold."
                raise Refusal(Problem("unreadable", message, "Replace the link with a copy.", path))

    def _target(self, commit: str, link: str) -> tuple[str, str]:
        request = os.fsencode(f"{commit}:{self.prefix}{link}\n")
        answer = self._required("cat-file", "--batch-check", "--follow-symlinks", given=request)
        found, kind = os.fsdecode(answer).split()[:2]
        return kind, found

    def _objects(self, names: Sequence[str]) -> Iterator[bytes]:
        output = self._required("cat-file", "--batch", given="".join(f"{name}\n" for name in names).encode())
        position = 0
        for _ in names:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise _incomplete()
            position = start + int(size) + 1
            yield output[start : position - 1]

    def _text(self, *arguments: str) -> str:
        return (self._output(*arguments) or b"").decode(errors="replace").strip()

    def _required(self, *arguments: str, given: bytes = b"") -> bytes:
        if (output := self._output(*arguments, given=given)) is None:
            raise _incomplete()
        return output

    def _output(self, *arguments: str, given: bytes = b"") -> bytes | None:
        done = self._run(*arguments, given=given)
        return done.stdout if done and done.returncode == 0 else None

    def _run(self, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes] | None:
        try:
            command = ["git", *arguments]
            return subprocess.run(command, cwd=self._root, env=self._environ, input=given, capture_output=True)
        except OSError:
            return None


def _incomplete() -> Refusal:
    return Refusal(Problem("git-failed", "git cannot read a commit's files.", "Run `git fsck`, or clone again."))
