"""libtransom's calls, its choice of a method, and the kernel's methods, on each of the kernels.

The cases are in programs/library. test_tracking.py compares reports with copies of the memory.
"""

import re
import subprocess
from dataclasses import dataclass

import pytest
from harness import (
    LINUX_VERSIONS,
    Session,
    built_program,
    linux_initramfs,
    linux_section,
    write_config,
)

from launcher import build
from launcher.workspace import ROOT

METHODS = ("transom", "pagemap-scan", "soft-dirty", "userfaultfd", "mprotect")
FIRST_VERSION = {
    f"transom_track_{name}" for name in ("open", "collect", "close", "method", "error")
}

# These would wait for a stopped thread, on paths that no case may reach.
FORBIDDEN_IMPORTS = re.compile(r"\b(\w*alloc|free|qsort|strerror|f?printf|fopen|pthread_mutex\w+)@")


@dataclass(frozen=True)
class Guest:
    session: Session
    version: str

    @property
    def methods(self):
        return [name for name in METHODS if (name, self.version) != ("pagemap-scan", "6.1")]

    @property
    def fallback(self):
        return self.methods[1]

    def choices(self):
        lines = self.session.linux("library_check --choice").splitlines()
        return dict(line.split(": ", 1) for line in lines)


@pytest.fixture(scope="module", params=LINUX_VERSIONS)
def guest(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    programs = [built_program("library_check"), built_program("library_static")]
    initrd = linux_initramfs(folder / "initrd", programs=programs, sdk=request.param)
    config = write_config(folder, linux_section("linux", initrd, request.param, vcpus=2))
    with Session(config, "--on", "amd", "--cpus", 2) as session:
        session.wait_for_linux()
        # Linux turns huge pages off in so little memory.
        session.linux("echo madvise > /sys/kernel/mm/transparent_hugepage/enabled")
        yield Guest(session, request.param)


@pytest.fixture
def guest_without_module(guest):
    guest.session.linux("rmmod transom")
    yield guest
    guest.session.linux("insmod /lib/modules/transom.ko")


def demo_rows(output):
    """Pages written, reported and missed, and page faults, by method."""
    rows = re.findall(r"^  ([a-z-]+)((?: +\d+){4})$", output, re.MULTILINE)
    return {method: tuple(map(int, numbers.split())) for method, numbers in rows}


def test_every_case_passes_with_every_method(guest):
    output = guest.session.linux(f"library_check {' '.join(guest.methods)}")
    assert set(re.findall(r"^PASS (\S+)", output, re.MULTILINE)) == {"any", *guest.methods}


def test_transom_is_chosen_and_any_method_can_be_forced(guest):
    choices = guest.choices()
    assert choices["self"] == choices["other"] == choices["no-fallback"] == "transom"
    assert [choices[method] for method in guest.methods] == guest.methods
    if guest.version == "6.1":
        assert choices["pagemap-scan"].startswith("ENODEV: pagemap-scan needs Linux 6.7")


def test_without_the_module_the_kernels_best_method_is_chosen(guest_without_module):
    choices = guest_without_module.choices()
    assert choices["self"] == guest_without_module.fallback
    assert choices["other"] == "soft-dirty"
    for request in ("no-fallback", "transom"):
        assert re.match(r"ENODEV: .*/dev/transom", choices[request])


def test_one_static_binary_runs_with_every_method(guest):
    for method in guest.methods:
        output = guest.session.linux(f"TRANSOM_TRACK_METHOD={method} library_static")
        assert output == f"method: {method}\nchanged: pages 3 to 4\nchanged: pages 40 to 40\n"


def test_demo_shows_that_only_the_kernels_methods_take_faults(guest):
    output = guest.session.linux("transom-demo")
    rows = demo_rows(output)
    assert 'The method in use is "transom"' in output
    assert list(rows) == guest.methods[:-2]
    for method, (written, reported, missed, faults) in rows.items():
        assert missed == 0 and written <= reported < 2 * written, output
        assert (faults >= written) == (method != "transom"), output


def test_demo_says_when_it_has_no_log(guest_without_module):
    output = guest_without_module.session.linux("transom-demo")
    assert next(iter(demo_rows(output))) == guest_without_module.fallback
    assert "Transom's log is not in use" in output


def test_demo_passes_on_the_librarys_complaint(guest):
    output = guest.session.linux("TRANSOM_TRACK_METHOD=fast transom-demo", status=1)
    assert "transom-demo: TRANSOM_TRACK_METHOD must be transom, " in output


def inspect(*command, library):
    path = build.build("tools", "sdk") / "sdk/lib" / library
    return subprocess.run([*command, path], capture_output=True, text=True, check=True).stdout


def test_shared_library_exports_the_calls_of_the_header_with_their_version():
    header = (ROOT / "sdk/include/transom/track.h").read_text()
    declared = set(re.findall(r"^\w.*\b(transom_\w+)\(", header, re.MULTILINE))
    lines = inspect("llvm-nm", "--dynamic", "--defined-only", "-j", library="libtransom.so")
    exported = dict(line.split("@@") for line in lines.split())
    assert set(exported) == declared
    assert {name for name in exported if exported[name] == "TRANSOM_1.0"} == FIRST_VERSION


def test_shared_library_needs_only_libc_and_binds_at_once():
    dynamic = inspect("llvm-readelf", "--dynamic", library="libtransom.so")
    assert re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) == ["libc.so.6"]
    assert "[libtransom.so.1]" in dynamic and "BIND_NOW" in dynamic


def test_library_imports_nothing_that_allocates_or_locks():
    imports = inspect("llvm-nm", "--dynamic", "--undefined-only", "-j", library="libtransom.so")
    assert "mmap@" in imports
    assert FORBIDDEN_IMPORTS.findall(imports) == []


def test_static_library_defines_only_names_with_its_prefix():
    output = inspect("llvm-nm", "--extern-only", "--defined-only", library="libtransom.a")
    names = set(re.findall(r"^[0-9a-f]+ \w (\S+)$", output, re.MULTILINE))
    assert names > FIRST_VERSION
    assert [name for name in names if not name.startswith("transom_")] == []
