"""Files that appear whole or not at all."""

import contextlib
import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from ogive._base.urls import URL, shown

StrPath = str | os.PathLike[str]

_ACCESS_LIST = "system.posix_acl_access"


def refuse_url(path: StrPath) -> None:
    """The system's own error would quote it, with any password."""
    if isinstance(path, str) and URL.match(path) and not os.path.lexists(os.path.dirname(path)):
        raise FileNotFoundError(errno.ENOENT, "only tables are read from a URL", shown(path))


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write. On success it is flushed to disk and takes the place of `path`.

    A draft that replaces a file is private until it is whole, and then has that file's permissions.
    """
    refuse_url(path)
    target = Path(os.path.realpath(path))
    old = _check_target(target, os.fspath(path))
    draft = target.with_name(f".ogive-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        yield draft
        with _flushing(draft) as descriptor:
            if old:
                _copy_permissions(target, old, descriptor)
        draft.replace(target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    # The file is in place, even if its folder cannot be opened or synced.
    with contextlib.suppress(OSError), _flushing(target.parent):
        pass


def _check_target(target: Path, name: str) -> os.stat_result | None:
    if not target.exists():
        return None
    old = target.stat()
    if not stat.S_ISREG(old.st_mode):
        raise OSError(f"cannot replace {name!r}: it is not a regular file")
    # A rename asks only the folder, and would pass over a read-only file or another's private one.
    readable, writable = (os.access(target, way, effective_ids=True) for way in (os.R_OK, os.W_OK))
    if not (writable or (readable and old.st_mode & stat.S_IWUSR)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    return old


def _copy_permissions(target: Path, old: os.stat_result, draft: int) -> None:
    """Keep what this user and file system can: only root may give a file to another owner."""
    mode = stat.S_IMODE(old.st_mode)
    with contextlib.suppress(OSError):
        os.fchown(draft, -1, old.st_gid)
    if os.fstat(draft).st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG | mode << 3  # another group gets no more than everyone has
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.removexattr(draft, _ACCESS_LIST)  # the folder's default
        with contextlib.suppress(OSError):
            os.setxattr(draft, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    with contextlib.suppress(OSError):
        os.fchmod(draft, mode)
    with contextlib.suppress(OSError):
        os.fchown(draft, old.st_uid, -1)


@contextlib.contextmanager
def _flushing(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        yield descriptor
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems have no sync
            raise
    finally:
        os.close(descriptor)
