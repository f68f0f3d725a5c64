"""transom.ko beneath the library: its ioctls, the loss of the hypervisor, and kexec.

test_tracking.py checks its reports. Here each machine boots one of the two kernels.
"""

from contextlib import contextmanager

import pytest
from harness import (
    Session,
    built_program,
    linux_initramfs,
    linux_kernel,
    linux_section,
    write_config,
)

from launcher import module
from launcher.machine import LINUX_CMDLINE
from launcher.sdk import GUEST_MODULE

KERNELS = {"intel": "6.1", "amd": "6.12"}
USER_LIMIT = "/sys/module/transom/parameters/user_kib"
HEAP_PAGES = 4096  # of `tracking_check steps`


def initramfs(path, version, *files):
    programs = [built_program("module_check"), built_program("tracking_check")]
    return linux_initramfs(path, files=files, programs=programs, sdk=version)


@contextmanager
def boot(folder, machine, version, *files):
    initrd = initramfs(folder / "initrd", version, *files)
    config = write_config(folder, linux_section("linux", initrd, version, memory="256M"))
    with Session(config, "--on", machine, "--cpus", 1) as session:
        session.wait_for_linux()
        yield session


@pytest.fixture(scope="module")
def twin(machine, tmp_path_factory):
    """The module under another name. Loading it closes the log; unloading detaches the fields."""
    path = tmp_path_factory.mktemp("twin") / "transo2.ko"
    path.write_bytes(
        module.build(KERNELS[machine]).read_bytes().replace(b"transom\0", b"transo2\0")
    )
    return path


@pytest.fixture(scope="module")
def session(machine, twin):
    with boot(twin.parent, machine, KERNELS[machine], twin) as session:
        yield session


def assert_passes(session, case, before=""):
    assert session.linux(f"sh -c '{before} module_check {case}'").split() == ["passed"]


def test_bad_calls_give_distinct_errors(session):
    assert_passes(session, "errors")


def test_a_report_that_could_not_be_stored_is_not_lost(session):
    assert_passes(session, "delivery")


def test_a_collection_makes_one_hypercall_also_after_first_touches(session):
    assert_passes(session, "hypercalls")


def test_pids_are_those_of_the_callers_namespace(session):
    assert_passes(session, "namespace")


def test_memory_is_charged_to_the_tracker(session):
    session.linux("mkdir /cgroup && mount -t cgroup2 none /cgroup && mkdir /cgroup/tracker")
    session.linux("echo +memory >/cgroup/cgroup.subtree_control")
    assert_passes(session, "charge", before="echo $$ >/cgroup/tracker/cgroup.procs &&")


def test_a_page_that_changes_and_changes_back_is_reported(session):
    assert_passes(session, "returns")


def test_a_users_limit_refuses_trackers_and_widens_reports(session):
    session.linux(f"echo 128 >{USER_LIMIT}")
    try:
        assert_passes(session, "quota")
    finally:
        session.linux(f"echo 0 >{USER_LIMIT}")


def test_a_reader_learns_nothing_of_a_files_cache(session):
    assert_passes(session, "reader")


@pytest.mark.parametrize("unload", [False, True], ids=["refused call", "lost fields"])
def test_everything_is_reported_once_the_hypervisor_has_gone(session, twin, unload):
    loss = f"insmod {twin}" + (" && rmmod transo2" if unload else "")
    steps = ("write 10", "collect", f"run {loss}", "write 10", "collect", "collect")
    lines = "\\n".join(steps)

    output = session.linux(f"echo -e '{lines}' | tracking_check steps")

    assert [line for line in output.splitlines() if line.startswith(("missed", "status"))] == [
        "missed=0 extra=0.",
        "status=0.",
        f"missed=0 extra={HEAP_PAGES - 10}.",
        f"missed=0 extra={HEAP_PAGES}.",
    ]
    assert "no longer runs on Transom" in session.linux("tracking_check steps", status=1)
    session.linux("dmesg | grep -E 'Oops|BUG|WARNING'", status=1)
    session.linux(f"rmmod transom transo2; insmod {GUEST_MODULE}")
    assert_passes(session, "hypercalls")


def test_a_kernel_started_by_kexec_during_tracking_can_track(tmp_path):
    kernel, initrd = linux_kernel("6.1"), initramfs(tmp_path / "next", "6.1")
    with boot(tmp_path, "amd", "6.1", kernel, initrd) as session:
        session.send_line(f"module_check kexec {kernel} {initrd} '{LINUX_CMDLINE}'")
        session.expect(r"module_check kexec")
        session.wait_for_linux()
        session.linux(f"test ! -e {initrd}")
        assert_passes(session, "hypercalls")
