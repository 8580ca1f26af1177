"""Read a workspace's git history. The workspace may be anywhere in its repository, which is never changed.

If git, the repository or a commit is missing, queries return an empty result. Only `documents_at` raises a Refusal.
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

_LINK_MODE = "120000"
_MAX_DEPTH = 6
_RECENT_MOVES = 200
_RECENT_VERSIONS = 50
_RECENT_COMMITS = 20
_MAX_PATHS = 200


def documents_at(root: Path, ref: str) -> dict[str, bytes]:
    """Return the documents at a git ref, for InMemory. A folder without documents is a path that ends in a slash."""
    repository = Repository(root)
    if commit := repository.commit(ref):
        return repository.documents(commit)
    if repository.prefix is None:
        hint = "Install git, and run this in a clone that `git status` accepts."
        raise Refusal(Problem("no-git", f"git cannot find a repository at {root}.", hint))
    hint = "Check its spelling. A CI clone may have to fetch it first, and knows other branches as origin/NAME."
    raise Refusal(Problem("unknown-git-ref", f'git cannot find the commit "{ref}".', hint))


class Repository:
    def __init__(self, root: Path, environ: Mapping[str, str] = os.environ) -> None:
        self._root = root
        self._environ = dict(environ)
        if "GIT_WORK_TREE" not in environ:
            # git sets this for hooks, and would then treat a workspace in a subfolder as the top of the work tree.
            self._environ.pop("GIT_DIR", None)
        self._documents: dict[str, dict[str, bytes]] = {}

    @cached_property
    def prefix(self) -> str | None:
        """Return the workspace's path in the repository, or None if there is no repository."""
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
        """Return HEAD and its ancestors. In a shallow clone, include the parents that its oldest commits name."""
        if not self.head:
            return set()
        commits = set(self._text("rev-list", self.head, "--").split())
        if self.is_shallow:
            for oldest in self._objects(self._text("rev-list", "--max-parents=0", self.head, "--").split()):
                header = oldest.partition(b"\n\n")[0]
                commits.update(parent.decode() for parent in re.findall(rb"(?m)^parent (\w+)$", header))
        return commits

    def commit(self, ref: str) -> str | None:
        """Resolve a ref that a user gave to a commit id, or return None if this clone does not have it."""
        if not ref.isprintable() or ref.startswith("-"):
            return None
        found = self._text("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return found if COMMIT.fullmatch(found) else None

    def lacks_ancestor(self, commit: str, ancestor: str) -> bool:
        """Return whether `commit` is known not to descend from `ancestor`. Return False if either is missing."""
        result = self._run("merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)
        return result is not None and result.returncode == 1

    def would_add(self, path: str) -> bool:
        """Return whether a file is known to be in the work tree, and is either tracked or not ignored."""
        result = self._run("check-ignore", "--quiet", "--", f"./{path}")
        return result is not None and result.returncode == 1

    def user(self) -> str | None:
        return self._text("config", "user.name") or self._text("config", "user.email") or None

    def author(self, commit: str) -> str | None:
        return self._text("rev-list", "-1", "--format=%an <%ae>", commit, "--").partition("\n")[2] or None

    def authors(self, since: str | None, paths: Sequence[str]) -> list[str]:
        """Return the authors of the commits after `since` that changed any of these files, latest first."""
        commits = f"{since}..HEAD" if since else "HEAD"
        return list(dict.fromkeys(self._log("%an <%ae>", paths, "--full-history", "--no-merges", commits)))

    def commits(self, paths: Sequence[str]) -> list[str]:
        """Return the latest commits that changed any of these files."""
        return self._log("%H", paths, f"-{_RECENT_COMMITS}", "HEAD")

    def commits_after(self, commit: str) -> list[str]:
        """Return the commits between `commit` and HEAD that changed a document, oldest first."""
        return self._log("%H", TOP_FOLDERS, "--full-history", "--reverse", f"{commit}..HEAD")

    def committed(self, path: str) -> bytes | None:
        """Return the content of a workspace file at HEAD."""
        return self._output("cat-file", "blob", f"{self.head}:./{path}") if self.head else None

    def versions(self, path: str) -> list[bytes]:
        """Return the content of a workspace file in each of the latest commits that changed it."""
        options = (f"-{_RECENT_VERSIONS}", "--no-show-signature", "--format=%H", "--diff-filter=AM")
        commits = self._text("log", *options, "HEAD", "--", path).split()
        return list(self._objects([f"{commit}:./{path}" for commit in commits])) if commits else []

    def has_replaced_files_since(self, time: float) -> bool:
        """Return whether the reflog shows a stash, a reset, or a checkout of another commit since that time."""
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
        named = paths if len(paths) <= _MAX_PATHS else TOP_FOLDERS
        log = self._text(
            "--literal-pathspecs", "log", "--no-show-signature", f"--format={format}", *options, "--", *named
        )
        return log.split("\n") if log else []

    def _files(self, commit: str, folder: str, *tree: str) -> Iterator[tuple[str, str]]:
        """Yield each file's path and object id. Links are followed, as they are on disk."""
        for row in self._required("ls-tree", "-r", "-z", *tree).split(b"\0")[:-1]:
            metadata, _, name = os.fsdecode(row).partition("\t")
            (mode, kind, found), path = metadata.split(), folder + name
            if mode == _LINK_MODE:
                kind, found = self._target(commit, path)
            if kind == "blob":
                yield path, found
            elif kind == "tree" and path.count("/") < _MAX_DEPTH:
                yield from self._files(commit, f"{path}/", "--full-tree", found)
            elif is_document(path.rpartition("/")[2]):
                message = f"In the commit {commit[:10]}, this is a link to something that is not in git."
                raise Refusal(Problem("unreadable", message, "Replace the link with a copy.", path))

    def _target(self, commit: str, link: str) -> tuple[str, str]:
        request = os.fsencode(f"{commit}:{self.prefix}{link}\n")
        answer = self._required("cat-file", "--batch-check", "--follow-symlinks", stdin=request)
        found, kind = os.fsdecode(answer).split()[:2]
        return kind, found

    def _objects(self, names: Sequence[str]) -> Iterator[bytes]:
        output = self._required("cat-file", "--batch", stdin="".join(f"{name}\n" for name in names).encode())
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

    def _required(self, *arguments: str, stdin: bytes = b"") -> bytes:
        if (output := self._output(*arguments, stdin=stdin)) is None:
            raise _incomplete()
        return output

    def _output(self, *arguments: str, stdin: bytes = b"") -> bytes | None:
        result = self._run(*arguments, stdin=stdin)
        return result.stdout if result and result.returncode == 0 else None

    def _run(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes] | None:
        try:
            command = ["git", *arguments]
            return subprocess.run(command, cwd=self._root, env=self._environ, input=stdin, capture_output=True)
        except OSError:
            return None


def _incomplete() -> Refusal:
    return Refusal(Problem("git-failed", "git cannot read a commit's files.", "Run `git fsck`, or clone again."))
