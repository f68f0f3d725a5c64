"""What goes into a guest's file system, read back from the archive."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from launcher.errors import LauncherError, UsageError
from launcher.initramfs import Initramfs
from launcher.machine import GIB

HEADER_SIZE = 110


def members(archive):
    """Parses the "newc" format. Linux needs every folder to come before what is in it."""
    found, at = {"/": (stat.S_IFDIR, b"")}, 0
    while True:
        assert archive[at : at + 6] == b"070701"
        fields = [int(archive[at + 6 + 8 * i : at + 14 + 8 * i], 16) for i in range(13)]
        name_end = at + HEADER_SIZE + fields[11]
        name = "/" + os.fsdecode(archive[at + HEADER_SIZE : name_end - 1])
        if name == "/TRAILER!!!":
            return found
        assert stat.S_ISDIR(found[os.path.dirname(name)][0])
        start = name_end + -name_end % 4
        found[name] = (fields[1], archive[start : start + fields[6]])
        at = start + fields[6] + -fields[6] % 4


@pytest.fixture
def copied(tmp_path_factory):
    def copy(*paths):
        image = Initramfs()
        for path in paths:
            image.copy(Path(path))
        return members(image.write(tmp_path_factory.mktemp("out") / "cpio").read_bytes())

    return copy


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Needs a library that is found only through LD_LIBRARY_PATH."""
    folder = tmp_path_factory.mktemp("program")
    (folder / "my lib").mkdir()
    (folder / "f.c").write_text("int f(void) { return 0; }")
    (folder / "main.c").write_text("int f(void); int main(void) { return f(); }")
    subprocess.run(["clang", "-shared", "f.c", "-o", "my lib/libf.so"], cwd=folder, check=True)
    subprocess.run(["clang", "main.c", "-Lmy lib", "-lf", "-o", "main"], cwd=folder, check=True)
    return folder / "main"


def test_folder_keeps_its_names_contents_permissions_and_links(copied, tmp_path):
    odd = tmp_path / "sub folder" / os.fsdecode(b"\xff\n")
    odd.parent.mkdir()
    odd.write_bytes(b"\0odd\xff")
    odd.chmod(0o640)
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "dangling").symlink_to("nowhere")
    os.mkfifo(tmp_path / "fifo")
    files = copied(tmp_path)
    assert files[str(odd)] == (stat.S_IFREG | 0o640, b"\0odd\xff")
    assert files[f"{tmp_path}/loop"] == (stat.S_IFLNK | 0o777, b".")
    assert files[f"{tmp_path}/dangling"][1] == b"nowhere"
    assert f"{tmp_path}/fifo" not in files


def test_relative_path_and_link_still_lead_to_the_file(copied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("detour").mkdir()
    Path("real").write_text("content")
    Path("link").symlink_to("real")
    files = copied("detour/../link")
    assert stat.S_ISDIR(files[f"{tmp_path}/detour"][0])
    assert files[os.fsdecode(files[f"{tmp_path}/link"][1])][1] == b"content"


def test_program_brings_its_loader_and_libraries(copied, program, monkeypatch):
    monkeypatch.chdir(program.parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", "my lib")
    files = copied(program)
    assert files[f"{program.parent}/my lib/libf.so"][1].startswith(b"\x7fELF")
    assert {"/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6"} <= files.keys()


def test_missing_library_is_named(copied, program):
    with pytest.raises(LauncherError, match=r"needs libf\.so") as refused:
        copied(program)
    assert refused.value.status == 127


@pytest.mark.parametrize("search_path", ["", "my lib"])
def test_library_that_the_guest_provides_is_neither_missed_nor_copied(
    program, monkeypatch, tmp_path, search_path
):
    monkeypatch.chdir(program.parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", search_path)
    image = Initramfs()
    image.provide_library(Path("/opt/libf.so"))
    image.copy(program)
    files = members(image.write(tmp_path / "cpio").read_bytes())
    found = {name: content for name, (_, content) in files.items() if name.endswith("libf.so")}
    assert found == {"/usr/lib/libf.so": b"/opt/libf.so"}
    assert "/lib/x86_64-linux-gnu/libc.so.6" in files


@pytest.mark.parametrize("line", ["#!/usr/bin/sed -f", "#! /usr/bin/env -S A=b sed -f"])
def test_script_brings_its_interpreter(copied, tmp_path, monkeypatch, line):
    monkeypatch.setenv("PATH", "/usr/bin")
    (tmp_path / "script").write_text(f"{line}\np\n")
    assert "/usr/bin/sed" in copied(tmp_path / "script")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "No such file"),
        ("fifo", "not a regular file"),
        ("huge", "more than 1G"),
        ("/proc/version", "mounts its own"),
    ],
)
def test_what_cannot_be_copied_is_refused(copied, tmp_path, name, cause):
    os.mkfifo(tmp_path / "fifo")
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(GIB + 1)
    with pytest.raises(UsageError, match=cause):
        copied(tmp_path / name)
