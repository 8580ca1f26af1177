"""Detect whether a file is on a network share, and whether other machines see the locks taken on it."""

import re
import sys
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

MOUNT_TABLE = Path("/proc/self/mounts")

_WITH_LOCKS = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afpfs|afs|ceph|lustre|gpfs|gfs2|ocfs2|beegfs|9p|drvfs|virtiofs|fuse\.(glusterfs|ceph.*)"
)
_WITHOUT_LOCKS = re.compile(r"vboxsf|davfs|webdav|fuse\.(sshfs|rclone|s3fs|gcsfuse|blobfuse2?|gvfsd-fuse|vmhgfs-fuse)")
_LOCAL_LOCKS = {"nolock", "nolocks", "locallocks", "local_lock=all", "local_lock=posix", "nobrl", "localflock"}


class Share(NamedTuple):
    kind: str
    has_locks: bool


def network_share(path: PurePath) -> Share | None:
    """Return the share that holds a resolved path. On Windows, a mapped drive resolves to its server's name."""
    if re.match(r"\\\\(?![?.]\\(?!UNC\\))", path.drive, re.IGNORECASE):
        return Share("SMB", has_locks=True)
    holders = [mount for mount in _mounts() if path.is_relative_to(mount[0])]
    # Of two mounts at one path, the later hides the earlier.
    _, kind, options = max(reversed(holders), key=lambda mount: len(mount[0]), default=("", "", ""))
    if _WITH_LOCKS.fullmatch(kind):
        return Share(kind, _LOCAL_LOCKS.isdisjoint(re.split(", ?", options)))
    return Share(kind, has_locks=False) if _WITHOUT_LOCKS.fullmatch(kind) else None


def _mounts() -> list[tuple[str, str, str]]:
    """List the mount point, type and options of each mount."""
    with suppress(OSError):
        if sys.platform == "darwin":
            import subprocess

            listed = subprocess.run(["/sbin/mount"], capture_output=True, text=True, errors="surrogateescape").stdout
            return re.findall(r"(?m)^.+? on (/.*) \((\w+)(.*)\)$", listed)
        rows = re.findall(r"(?m)^\S* (\S+) (\S+) (\S+)", MOUNT_TABLE.read_text(errors="surrogateescape"))
        return [(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), at), kind, how) for at, kind, how in rows]
    return []
