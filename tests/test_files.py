import errno
import os

import pytest

from gdsheet.errors import InputError
from gdsheet.files import atomic


def test_the_target_changes_only_at_the_end(tmp_path):
    target = tmp_path / "marks.csv"
    target.write_text("old")
    with atomic(target) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".csv")
        assert target.read_text() == "old"
    assert target.read_text() == "new"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (RuntimeError(), RuntimeError),
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
        (PermissionError(), InputError),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, error, raised):
    target = tmp_path / "marks.csv"
    target.write_text("old")
    with pytest.raises(raised), atomic(target) as temporary:
        temporary.write_text("half")
        raise error
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_permissions_are_those_of_an_ordinary_write(tmp_path):
    ordinary, target = tmp_path / "ordinary", tmp_path / "target"
    ordinary.touch()
    for mode in (None, 0o600):
        if mode:
            ordinary.chmod(mode)
            target.chmod(mode)
        with atomic(target) as temporary:
            temporary.write_text("new")
        assert target.stat().st_mode == ordinary.stat().st_mode


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_a_link_is_written_through_and_a_pipe_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with atomic(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not an ordinary file"), atomic(tmp_path / "pipe"):
        pass


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "is a folder"), ("missing/a.csv", "does not exist"), ("kept", "read-only"), ("a" * 300, "Cannot")],
)
def test_unwritable_places_are_refused(tmp_path, name, message):
    (tmp_path / "kept").touch(0o444)
    with pytest.raises(InputError, match=message), atomic(tmp_path / name):
        pass
