import errno
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from canviz import InputError
from canviz.runs.manifest import MANIFEST
from canviz.runs.scratch import Scratch
from canviz.runs.writer import check_destination, check_output, write_run, write_whole

OLD = {"cases.parquet": b"old", "weights/can.safetensors": b"old"}
NEW = {"cases.parquet": b"new", "weights/din.safetensors": b"new"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def write(shop):
    return lambda folder, files, **more: write_run(folder, shop.about, files.items(), **more)


@pytest.fixture
def old(write, tmp_path):
    return write(tmp_path / "run", OLD)


@pytest.mark.parametrize("litter", [".DS_Store", "weights/._can.safetensors", "Thumbs.db"])
def test_what_systems_leave_about_is_not_in_the_way(write, old, litter):
    (old / litter).write_bytes(b"")
    check_destination(old, overwrite=True)
    assert write(old, NEW, overwrite=True) == old
    assert contents(old) == NEW | {litter: b""}
    assert list(old.parent.iterdir()) == [old]


def test_a_run_that_cannot_take_its_name_takes_the_next_free_one(write, old, tmp_path):
    (old / "notes.txt").write_bytes(b"mine")
    (tmp_path / "run-2").mkdir()
    assert write(old, NEW, overwrite=True) == tmp_path / "run-3"
    assert (contents(old), contents(tmp_path / "run-3")) == (OLD | {"notes.txt": b"mine"}, NEW)


@pytest.mark.parametrize("recognised", [True, False])
def test_a_mount_point_is_filled_where_it_is(write, tmp_path, monkeypatch, recognised):
    volume, rename = tmp_path / "volume", os.rename

    def within_one_disk(source, target):
        if volume in (Path(source), Path(target)):
            raise OSError(errno.EBUSY, "Device or resource busy")
        if Path(source).is_relative_to(volume) != Path(target).is_relative_to(volume):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    (volume / "lost+found").mkdir(parents=True)
    monkeypatch.setattr(os, "rename", within_one_disk)
    monkeypatch.setattr(os.path, "ismount", lambda path: recognised and path == volume)
    assert (write(volume, OLD), contents(volume)) == (volume, OLD)
    (volume / "lost+found").rmdir()
    assert (write(volume, NEW, overwrite=True), contents(volume)) == (volume, NEW)
    assert write(volume, OLD) == (volume / "run-2" if recognised else tmp_path / "volume-2")


@pytest.mark.parametrize("start", ["nothing", "empty folder", "run", "run with litter"])
def test_after_a_kill_at_any_moment_the_same_write_succeeds(write, tmp_path, monkeypatch, start):
    desk, snapshots = tmp_path / "desk", count()
    (desk / "run" if start == "empty folder" else desk).mkdir(parents=True)
    overwrite, litter = start.startswith("run"), {".DS_Store": b""} if "litter" in start else {}
    if overwrite:
        write(desk / "run", OLD)
    for name in litter:
        (desk / "run" / name).touch()

    def photographed(act):
        def call(*given, **more):
            shutil.copytree(desk, tmp_path / "killed" / str(next(snapshots)))
            return act(*given, **more)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "fsync"):
            patch.setattr(os, name, photographed(getattr(os, name)))
        write(desk / "run", NEW, overwrite=overwrite)
    assert next(snapshots) >= 4
    for left in (tmp_path / "killed").iterdir():
        if (left / "run" / MANIFEST).exists():
            visible = {n: c for n, c in contents(left / "run").items() if not n.startswith(".")}
            assert visible == OLD
        assert write(left / "run", NEW, overwrite=overwrite) == left / "run"
        assert contents(left / "run") == NEW | litter
        assert [path.name for path in left.iterdir()] == ["run"]


def test_the_next_write_clears_what_a_killed_one_left(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", lambda *_: None)
        patch.setattr(os, "unlink", lambda *_: None)
        for name in ("a[1].csv", "other.csv"):
            write_whole(tmp_path / name, b"half")
    assert len(list(tmp_path.glob("*.partial"))) == 2
    write_whole(tmp_path / "a[1].csv", b"whole")
    assert sorted(contents(tmp_path).values()) == [b"half", b"whole"]


def test_an_output_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    os.mkfifo(tmp_path / "pipe")
    for name in ("pipe", "x" * 300):
        with pytest.raises(InputError, match="cannot be written"):
            check_output(tmp_path / name, overwrite=True)
    with pytest.raises(InputError, match="name too long"):
        check_destination(tmp_path / ("x" * 300), overwrite=False)
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        patch.setattr(Path, "open", read_only)
        patch.setattr(Path, "unlink", read_only)
        for check in (check_output, check_destination):
            with pytest.raises(InputError, match="not a writable folder"):
                check(tmp_path / "out", overwrite=False)
        with pytest.raises(InputError, match="out could not be written: Read-only"):
            write_whole(tmp_path / "out", b"")


def test_only_abandoned_scratch_folders_are_cleared(tmp_path):
    live = Scratch(tmp_path, "up-")
    dead = shutil.copytree(live.path, tmp_path / "up-dead")
    (dead / "events.csv").touch()
    (tmp_path / "other").mkdir()
    later = Scratch(tmp_path, "up-")
    assert set(tmp_path.iterdir()) == {live.path, later.path, tmp_path / "other"}
    for folder in (live, later):
        folder.remove()
    assert list(tmp_path.iterdir()) == [tmp_path / "other"]
