"""libgc collects incrementally from the log, through transom-gc and through the linked call.

programs/gc/main.c describes the stress test and its words. What the adapter refuses before it
opens a tracker needs no guest, and is tested on this computer.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache

import pytest
from harness import Session, linux_initramfs, linux_section, write_config

from launcher import build
from launcher.kernels import DEFAULT_VERSION

WAYS = {"command": "transom-gc --verbose gc_stress", "call": "gc_stress_linked"}
STATUS_LOST = 1
STATUS_OF_HOST = 7

each_way = pytest.mark.parametrize("way", WAYS)


@cache
def build_folder():
    return build.build("tools", "gc_programs")


def built(name):
    return build_folder() / "tests/system/programs/gc" / name


@dataclass(frozen=True)
class Counts:
    markings: int
    finished: int
    full: int
    reports: int
    markers: int
    batch: int


def counts(output, process="main"):
    line = re.search(rf"^{process}: (.*)", output, re.MULTILINE)
    assert line, output
    return Counts(**{key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", line[1])})


def assert_fed(output, process="main", method="transom"):
    """Every marking had its own report, and most of them relied on it."""
    assert f"tracked by the method {method}\n" in output
    seen = counts(output, process)
    assert seen.reports == seen.markings, output
    assert seen.finished > 2 * seen.full > 0, output
    return seen


@pytest.fixture(scope="module")
def guest(machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gc")
    programs = map(built, ("gc_stress", "gc_stress_linked", "gc_host", "libgc_plug_in.so"))
    initrd = linux_initramfs(folder / "initrd", programs=programs, sdk=DEFAULT_VERSION)
    config = write_config(folder, linux_section("linux", initrd, vcpus=2, memory="192M"))
    with Session(config, "--on", machine) as session:
        session.wait_for_linux()
        yield session


@each_way
def test_stress_loses_no_live_object(guest, way):
    seen = assert_fed(guest.linux(f"{WAYS[way]} 1"))
    assert seen.markers == 2


@each_way
def test_stress_loses_live_objects_when_pages_are_withheld(guest, way):
    assert "lost a live object" in guest.linux(f"{WAYS[way]} 1 withhold", STATUS_LOST)


def test_marking_that_runs_beside_the_program_loses_nothing(guest):
    seen = assert_fed(guest.linux(f"{WAYS['command']} 2 sliced"))
    assert seen.markings > seen.finished


def test_failed_collection_of_the_tracker_loses_nothing_and_is_told_once(guest):
    output = guest.linux(f"{WAYS['call']} 3 fail")
    assert_fed(output)
    assert output.count("libgc must rescan its whole heap") == 1


def test_child_of_fork_gets_its_own_tracker_and_leaves_its_parents_alone(guest):
    output = guest.linux(f"{WAYS['command']} 4 fork")
    assert_fed(output, "child")
    assert_fed(output, "main")
    assert "rescan" not in output


def test_program_that_turns_incremental_mode_on_itself_is_fed(guest):
    assert_fed(guest.linux(f"{WAYS['command']} 5 own"))


def test_pointers_stored_before_a_late_call_are_not_lost(guest):
    assert_fed(guest.linux(f"{WAYS['call']} 6 late"))


def test_program_that_makes_the_call_can_also_run_under_the_command(guest):
    assert_fed(guest.linux("transom-gc gc_stress_linked 7"))


def test_threads_get_whole_free_lists_from_a_libgc_that_a_plug_in_brought(guest):
    output = guest.linux("transom-gc --verbose gc_host /bin/libgc_plug_in.so 8")
    assert "gc_host is tracked by the method transom\n" in output
    assert counts(output).batch > 1


def test_method_can_be_forced(guest):
    output = guest.linux(f"TRANSOM_TRACK_METHOD=soft-dirty {WAYS['command']} 9")
    assert_fed(output, method="soft-dirty")


def test_libgc_that_refuses_incremental_mode_is_left_as_it_was(guest):
    output = guest.linux(f"GC_DISABLE_INCREMENTAL=1 {WAYS['call']} 10")
    assert "refused with Operation not permitted: libgc refuses" in output
    seen = counts(output)
    assert seen.reports == 0
    assert seen.markings == seen.full > 0


def run_here(*command, **variables):
    environment = os.environ | {"LC_ALL": "C"} | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)


def transom_gc(*arguments, **variables):
    return run_here(build_folder() / "sdk/gc/bin/transom-gc", *arguments, **variables)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("gc_host", "gc_host does not use libgc as a shared library"),
        ("gc_host_static", "gc_host_static runs without tracking: it is linked statically"),
    ],
)
def test_command_without_libgc_gets_a_message_and_still_runs(program, message):
    result = transom_gc(program, PATH=f"/nowhere:{built(program).parent}")
    assert (result.returncode, result.stdout) == (STATUS_OF_HOST, "the host has run\n")
    assert result.stderr.startswith(f"transom-gc: {message}")


def test_command_with_a_static_libgc_gets_a_message_and_still_runs():
    result = transom_gc(built("gc_stress_static_libgc"), "1")
    assert "does not use libgc as a shared library" in result.stderr
    assert (result.returncode, counts(result.stdout).reports) == (0, 0)


def test_children_of_the_command_do_not_repeat_the_message():
    result = transom_gc("sh", "-c", '"$0"; "$0"', built("gc_host"))
    assert result.stdout == "the host has run\n" * 2
    assert len(result.stderr.splitlines()) == 1


def test_command_that_gets_no_tracker_is_told_why_and_still_runs():
    result = transom_gc(built("gc_stress"), "1", TRANSOM_TRACK_METHOD="guesswork")
    assert "gc_stress runs without tracking: TRANSOM_TRACK_METHOD must be" in result.stderr
    assert (result.returncode, counts(result.stdout).reports) == (0, 0)


def test_call_is_refused_if_libgc_is_linked_first():
    result = run_here(built("gc_stress_misordered"), "1")
    assert re.search("Operation not supported: .* -ltransom-gc before -lgc", result.stdout)
    assert result.returncode == 0


def test_call_is_refused_if_libgc_has_its_own_dirty_bits():
    result = run_here(built("gc_stress_linked"), "1", "own")
    assert result.stdout.startswith("refused with Device or resource busy: libgc already")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((), 2, "usage: transom-gc"),
        (("--fast", "true"), 2, "unrecognized option '--fast'"),
        (("/etc/passwd",), 126, "/etc/passwd: Permission denied"),
        (("no-such-program",), 127, "no-such-program: No such file or directory"),
    ],
)
def test_bad_command_line_gives_a_status_and_a_message(arguments, status, message):
    result = transom_gc(*arguments, PATH="/usr/bin")
    assert result.returncode == status
    assert message in result.stderr
