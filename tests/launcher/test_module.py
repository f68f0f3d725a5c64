"""The build of transom.ko, with a small Makefile in the place of Debian's headers."""

import os
import shutil

import pytest

from launcher import lint, module, packages
from launcher.errors import LauncherError

RELEASE = "6.12.7+deb12-cloud-amd64"

KBUILD = """
modules: $(patsubst %.c,%.o,$(wildcard $(M)/*.c))
\techo make >>$(LOG)
\tld -r -o $(M)/transom.ko $^
FLAGS = -g -Wall $(KCFLAGS) -fconserve-stack -I./include -I$(M)/../../guest-abi -include stddef.h
%.o: %.c $(M)/../../guest-abi/abi.h
\techo $(notdir $<) >>$(LOG)
\techo "savedcmd_$@ := gcc-12 $(FLAGS) -c -o $@ $< ; objtool" >$(M)/.$(notdir $@).cmd
\tgcc-12 $(FLAGS) -c -o $@ $<
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def unpack_headers(name, folder, along):
    assert name == f"linux-headers-{RELEASE}"
    write(folder / "usr/src" / name / "Makefile", "include /usr/src/common/Makefile\n")
    write(folder / "usr/src/common/Makefile", KBUILD)


@pytest.fixture(autouse=True)
def source(monkeypatch, tmp_path):
    """The module's folder in a small checkout."""
    checkout = tmp_path / "checkout"
    write(checkout / "guest-abi/abi.h", "#define VERSION 1\n")
    write(checkout / "sdk/module/a.c", '#include "abi.h"\nint from_a = VERSION;\n')
    write(checkout / "sdk/module/b.c", "int from_b;\n")
    write(tmp_path / f"cache/linux-6.12/boot/vmlinuz-{RELEASE}", "")
    monkeypatch.setenv("TRANSOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TRANSOM_BUILD_DIR", str(tmp_path / "build"))
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    monkeypatch.setattr(module, "ROOT", checkout)
    monkeypatch.setattr(packages, "unpack", unpack_headers)
    return checkout / "sdk/module"


@pytest.fixture
def steps(tmp_path):
    """A function that builds the module, and returns what that took."""

    def build():
        write(tmp_path / "log", "")
        module.build()
        return sorted((tmp_path / "log").read_text().split())

    return build


def test_module_is_built_in_the_build_folder_and_has_no_debug_information(source, tmp_path):
    before = sorted(module.ROOT.rglob("*"))
    built = module.build()
    assert built.is_relative_to(tmp_path / "build")
    assert b"from_a" in built.read_bytes()
    assert b".debug_info" not in built.read_bytes()
    assert sorted(module.ROOT.rglob("*")) == before


def test_only_what_has_changed_is_compiled_and_otherwise_make_does_not_run(source, steps):
    assert steps() == ["a.c", "b.c", "make"]
    (source / "a.c").touch()
    assert steps() == []
    write(source / "b.c", "int from_b = 2;\n")
    os.utime(source / "b.c", (0, 0))
    assert steps() == ["b.c", "make"]
    write(module.ROOT / "guest-abi/abi.h", "#define VERSION 2\n")
    assert steps() == ["a.c", "b.c", "make"]
    module.build().unlink()
    assert steps() == ["make"]


def test_deleted_source_leaves_the_module(source):
    assert b"from_b" in module.build().read_bytes()
    (source / "b.c").unlink()
    assert b"from_b" not in module.build().read_bytes()


def test_warning_fails_every_build_and_names_the_file_in_the_checkout(source):
    module.build()
    write(source / "b.c", "static int unused;\n")
    for _ in range(2):
        with pytest.raises(LauncherError) as failed:
            module.build()
        assert f"{source}/b.c:1:12: error" in str(failed.value)


def test_build_folder_may_have_a_name_that_kbuild_cannot_take(monkeypatch, tmp_path):
    monkeypatch.setenv("TRANSOM_BUILD_DIR", str(tmp_path / "my build: new"))
    assert b"from_a" in module.build().read_bytes()


def test_cache_with_such_a_name_is_refused_with_the_cure(monkeypatch, tmp_path):
    shutil.move(tmp_path / "cache", tmp_path / "my cache")
    monkeypatch.setenv("TRANSOM_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(LauncherError, match="set TRANSOM_CACHE"):
        module.build()


def test_kernel_whose_headers_are_withdrawn_is_named_with_the_cure(monkeypatch):
    def withdrawn(name, folder, along):
        raise packages.NotOfferedError(f"apt's sources do not offer {name}")

    monkeypatch.setattr(packages, "unpack", withdrawn)
    with pytest.raises(LauncherError, match=r"delete \S+/cache/linux-6\.12 "):
        module.build()


def test_linters_see_the_checkout_with_the_kernels_options_and_not_the_copies(source, tmp_path):
    entries = list(module.compile_commands("6.12"))
    assert [entry["file"] for entry in entries] == [f"{source}/a.c", f"{source}/b.c"]
    includes = ["-isystem./include", f"-I{source}/../../guest-abi", "-includestddef.h"]
    assert entries[0]["arguments"] == ["clang", "-w", *includes, "-c", f"{source}/a.c"]
    assert list(lint.sources(".c", root=tmp_path)) == [source / "a.c", source / "b.c"]
