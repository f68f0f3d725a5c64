"""The SDK as a user meets it: installed, built against in every way, and run in the default VM."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import transom

from launcher import module, sdk
from launcher.initramfs import Initramfs, busybox
from launcher.kernels import debian_kernel
from launcher.machine import MIB

EXAMPLE = "share/doc/transom/examples/track.c"
EXAMPLE_OUTPUT = "method: transom\nchanged: pages 3 to 4\nchanged: pages 40 to 40\n"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")

PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(Example C)
find_package(Transom 0.1 REQUIRED)
add_executable(cmake-shared ${EXAMPLE})
target_link_libraries(cmake-shared Transom::transom)
add_executable(cmake-static ${EXAMPLE})
target_link_libraries(cmake-static Transom::transom_static)
"""


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed by a relative name and then moved, so nothing in it may know where it was."""
    folder = tmp_path_factory.mktemp("sdk")
    result = transom("sdk", "new/my prefix", cwd=folder)
    assert (result.returncode, result.stdout) == (0, b""), result.stderr
    assert f"'{folder}/new/my prefix/lib/pkgconfig'" in result.stderr.decode()
    return (folder / "new/my prefix").rename(folder / "prefix")


def pkg_config(prefix, *options):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    command = ["pkg-config", *options, "--cflags", "--libs", "transom"]
    return shlex.split(output_of(*command, env=environment))


def build_with_pkg_config(prefix, folder):
    ways = {
        "c11": (["gcc-12", "-std=c11"], pkg_config(prefix)),
        "static": (["clang", "-static", "-s"], pkg_config(prefix, "--static")),
        "c++": (["clang++", "-std=c++11", "-x", "c++", "-Wno-c11-extensions"], pkg_config(prefix)),
    }
    for name, ((compiler, *options), flags) in ways.items():
        output_of(compiler, *STRICT, *options, prefix / EXAMPLE, *flags, "-o", folder / name)
    return [folder / name for name in ways]


def build_with_cmake(prefix, folder):
    (folder / "CMakeLists.txt").write_text(PROJECT)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLE={prefix / EXAMPLE}"]
    output_of("cmake", "-G", "Ninja", "-DCMAKE_C_COMPILER=clang", *settings, ".", cwd=folder)
    output_of("ninja", cwd=folder)
    return [folder / "cmake-shared", folder / "cmake-static"]


def test_every_program_and_function_has_a_manual_page(prefix):
    assert sorted(os.listdir(prefix / "bin")) == sorted(sdk.PROGRAMS)
    symbols = output_of("nm", "--dynamic", "--defined-only", *prefix.glob("lib/*.so"))
    functions = set(re.findall(r" T (transom_\w+)", symbols))
    assert "transom_track_open" in functions
    pages = {f"{name}.1" for name in sdk.PROGRAMS} | {f"{name}.3" for name in functions}
    assert pages <= {page.name for page in prefix.glob("share/man/man?/*")}


def test_destdir_goes_before_the_prefix(tmp_path):
    result = transom("sdk", tmp_path / "prefix", env=os.environ | {"DESTDIR": f"{tmp_path}/stage"})
    assert result.returncode == 0, result.stderr
    assert Path(f"{tmp_path}/stage{tmp_path}/prefix/include/transom/track.h").exists()
    assert not (tmp_path / "prefix").exists()


def test_guest_gets_only_what_runs(tmp_path):
    image = Initramfs()
    sdk.add_to(image, "6.1")
    archive = image.write(tmp_path / "cpio")
    names = output_of(busybox(), "cpio", "-t", "-F", archive).split()
    assert {f"usr/local/bin/{name}" for name in sdk.PROGRAMS} < set(names)
    assert not [name for name in names if re.search(r"\.[ach]$|/share|/libgc|/criu$", name)]
    assert archive.stat().st_size < 3 * MIB


def test_example_built_in_every_way_runs_on_transom(prefix, tmp_path):
    programs = build_with_pkg_config(prefix, tmp_path) + build_with_cmake(prefix, tmp_path)
    files = [f"--file={program}" for program in programs]
    # Those from pkg-config have no run path, so this computer cannot find their library.
    script = 'for program; do "$program" || exit; done'
    options = ["--on", "amd", "--cpus", 1, "--kernel", "6.1", *files]

    result = transom("exec", *options, "--", "sh", "-c", script, "sh", *programs)

    assert result.returncode == 0, result.stderr
    assert result.stdout.decode() == EXAMPLE_OUTPUT * len(programs)
    assert all(line.startswith(b"launcher: ") for line in result.stderr.splitlines())


def test_installed_source_of_the_module_builds_on_its_own(prefix):
    (source,) = prefix.glob("src/transom-*")
    version = source.name.removeprefix("transom-")
    assert f'PACKAGE_VERSION="{version}"' in (source / "dkms.conf").read_text()
    module.make(debian_kernel("6.1"), source)
    assert (source / module.FILE).exists()
