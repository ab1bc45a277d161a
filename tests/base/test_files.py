import contextlib
import errno
import os
import stat
import struct
import tempfile
from pathlib import Path

import pytest

from ogive._base.files import replacing

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
OWNER, COLLEAGUE, TEAM = 61_001, 61_002, 61_003


@pytest.fixture
def target():
    with tempfile.TemporaryDirectory() as folder:  # other users cannot enter tmp_path
        os.chmod(folder, 0o777)
        (Path(folder) / "file").write_text("old")
        yield Path(folder) / "file"


@contextlib.contextmanager
def acting_as(user, *groups):
    before = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(before[0])
        os.setgroups(before[1])


def write(path):
    with replacing(path) as draft:
        draft.write_text("new")


def give(path, mode):
    os.chown(path, OWNER, TEAM)
    path.chmod(mode)


def permissions(path):
    return path.stat().st_uid, path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)


@as_root
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o200, 0o775])
def test_root_keeps_the_owner_through_a_link(target, mode):
    give(target, mode)
    (link := target.with_name("link")).symlink_to(target)
    write(link)
    assert (permissions(target), target.read_text()) == ((OWNER, TEAM, mode), "new")
    assert link.is_symlink()


@as_root
@pytest.mark.parametrize(
    ("user", "mode", "expected"),
    [
        ((COLLEAGUE, TEAM), 0o660, (COLLEAGUE, TEAM, 0o660)),
        ((COLLEAGUE,), 0o664, (COLLEAGUE, COLLEAGUE, 0o644)),
        ((OWNER,), 0o640, (OWNER, OWNER, 0o600)),
        ((OWNER, TEAM), 0o200, (OWNER, TEAM, 0o200)),
    ],
)
def test_others_keep_what_they_can_and_reveal_nothing(target, user, mode, expected):
    give(target, mode)
    with acting_as(*user):
        write(target)
    assert (permissions(target), target.read_text()) == (expected, "new")


@as_root
@pytest.mark.parametrize(("user", "mode"), [(OWNER, 0o444), (COLLEAGUE, 0o600)])
def test_read_only_and_private_files_are_left(target, user, mode):
    give(target, mode)
    with acting_as(user), pytest.raises(PermissionError, match="/file'"):
        write(target)
    assert (os.listdir(target.parent), target.read_text()) == (["file"], "old")


@as_root
def test_a_folder_that_cannot_be_listed(target):
    target.parent.chmod(0o733)
    with acting_as(OWNER):
        write(target.with_name("dropped"))
    assert target.with_name("dropped").read_text() == "new"


def test_a_draft_is_born_private_and_a_new_file_follows_the_umask(target):
    target.chmod(0o640)
    with replacing(target) as draft:
        assert permissions(draft)[2] == 0o600
    write(target.with_name("new"))
    target.with_name("plain").touch()
    assert permissions(target.with_name("new")) == permissions(target.with_name("plain"))


def test_an_access_list_is_kept_and_none_is_gained(target):
    entries = [(1, 6, -1), (2, 4, COLLEAGUE), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    listing = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    name = "system.posix_acl_access"
    try:
        os.setxattr(target.parent, "system.posix_acl_default", listing)
    except (OSError, AttributeError):
        pytest.skip("no access lists here")
    write(target)
    assert name not in os.listxattr(target)
    os.setxattr(target, name, listing)
    write(target)
    assert os.getxattr(target, name) == listing


@pytest.mark.parametrize(
    ("is_kind", "code", "saved"),
    [
        (stat.S_ISDIR, errno.EINVAL, True),
        (stat.S_ISDIR, errno.EIO, True),
        (stat.S_ISREG, errno.EINVAL, True),
        (stat.S_ISREG, errno.EIO, False),
    ],
)
def test_an_error_means_that_the_old_file_stands(target, monkeypatch, is_kind, code, saved):
    def sync(descriptor):
        if is_kind(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", sync)
    with contextlib.nullcontext() if saved else pytest.raises(OSError, match="/file'"):
        write(target)
    assert (os.listdir(target.parent), target.read_text()) == (["file"], "new" if saved else "old")
