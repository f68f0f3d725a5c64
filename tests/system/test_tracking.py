"""Dirty-page tracking, checked through libtransom's public interface by programs/tracking.

Each machine boots both kernels at once, with two vCPUs each. A third boot has neither PML nor a
shadow VMCS.
"""

import re
import time
from contextlib import contextmanager

import pytest
from harness import (
    LINUX_PROMPT,
    LINUX_VERSIONS,
    TIMEOUT,
    built_program,
    linux_initramfs,
    linux_section,
)
from lab import boot, host_section, small_vm

from launcher.bench import report
from launcher.bench.tracking import writes
from launcher.initramfs import INTERACTIVE_SHELL
from launcher.kernels import debian_kernel
from launcher.sdk import GUEST_MODULE

READY = "the system is set up"
PARAMETERS = "/sys/module/transom/parameters"
CPU1_ONLINE = "/sys/devices/system/cpu/cpu1/online"

# Only the tests' own compaction may move pages, as others count the pages reported in vain.
SET_UP = """
    set -e
    insmod {brd} rd_nr=2 rd_size=16384
    mkswap /dev/ram0 >/dev/null
    swapon /dev/ram0
    mke2fs -b 4096 -I 256 /dev/ram1 >/dev/null
    mkdir /disk
    mount -t ext4 /dev/ram1 /disk
    echo always >/sys/kernel/mm/transparent_hugepage/enabled
    echo 3 >/proc/sys/vm/nr_hugepages
    echo 0 >/proc/sys/vm/compaction_proactiveness
    echo 0 >/sys/kernel/mm/transparent_hugepage/khugepaged/defrag
    echo 0 >/sys/kernel/mm/ksm/sleep_millisecs
    echo {ready}
    {shell}
"""

# Each is a state that a page was in from a collection until a write, but for the last.
WITNESSES = (
    "untouched",
    "zero_page",
    "forked",
    "swapped",
    "migrated",
    "merged",
    "huge",
    "collapsed",
    "hugetlb",
    "discarded",
)
# More than a vCPU's PML buffer holds, and not a multiple of it.
MANY_PAGES = 1300
SLAB_NOISE_KIB = 400  # partly filled slabs, and objects that wait for RCU
TAINT_NOTICES = re.compile(r"out-of-tree module taints kernel|module verification failed")


def numbers(text):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(-?\d+)", text)}


class Linux:
    """One VM of a lab. Between calls, the console is at Transom's shell."""

    def __init__(self, lab, name):
        self.lab, self.name = lab, name

    def run(self, command, status=0):
        return self.lab.run_in(self.name, command, status)

    def check(self, case, **options):
        """Runs a case of the program, which must pass. Returns its totals."""
        words = " ".join(f"{name}={value}" for name, value in options.items())
        return numbers(self.run(f"tracking_check {case} {words}"))

    def counter(self, name):
        return int(self.run(f"cat {PARAMETERS}/{name}"))

    def kernel_kib(self):
        """What Linux has allocated for itself."""
        text = self.run("echo 3 >/proc/sys/vm/drop_caches; cat /proc/meminfo")
        fields = re.findall(r"(?m)^(?:SUnreclaim|VmallocUsed|PageTables): *(\d+)", text)
        return sum(map(int, fields))

    def step(self, line):
        """One line for the case `steps`; returns its answer."""
        with self.lab.attached(self.name):
            self.lab.send_line(line)
            answer = self.lab.expect(r"(?m)^((?:\w+=-?\d+ ?)+)\.\r*\n|tracking_check: .*\n")
        assert answer[1], answer[0]
        return numbers(answer[1])

    @contextmanager
    def tracker(self):
        self.step("tracking_check steps")
        try:
            yield
        finally:
            with self.lab.attached(self.name):
                self.lab.send_line("quit")
                self.lab.wait_for_linux()

    def write(self, pages=MANY_PAGES):
        assert self.step(f"write {pages}") == {"written": pages}

    def collect(self):
        """Returns how many pages were reported in vain."""
        answer = self.step("collect")
        assert answer["missed"] == 0
        return answer["extra"]

    def assert_precise(self):
        self.write()
        assert self.collect() <= MANY_PAGES // 100

    def assert_no_warning(self):
        lines = self.lab.kernel_warnings(self.name)
        assert [line for line in lines if not TAINT_NOTICES.search(line)] == []


def vm_name(version):
    return f"linux{version.replace('.', '_')}"


def tracking_vm(folder, version):
    brd = folder / version / "brd.ko"
    brd.parent.mkdir()
    brd.write_bytes(debian_kernel(version).modules("brd")["brd"])
    script = SET_UP.format(brd=brd, ready=READY, shell=INTERACTIVE_SHELL)
    programs = [built_program("tracking_check")]
    initrd = linux_initramfs(brd.with_name("initrd"), script, [brd], programs, sdk=version)
    return linux_section(vm_name(version), initrd, version, vcpus=2, memory="256M")


@contextmanager
def boot_linux(folder, machine, versions, *more_sections):
    sections = [*more_sections, *(tracking_vm(folder, version) for version in versions)]
    with boot(folder, sections, "--on", machine, "--memory", "640M") as lab:
        for name in map(vm_name, versions):
            lab.wait_for_guest(0, name, rf"{READY}$(?s:.*?)^\[{name}\] {LINUX_PROMPT}")
        yield lab


@pytest.fixture(scope="module")
def lab(machine, tmp_path_factory):
    # With small code pages, the hypervisor's tables would also grow with the code that has run.
    host = host_section(mitigations="off")
    with boot_linux(tmp_path_factory.mktemp("tracking"), machine, LINUX_VERSIONS, host) as lab:
        yield lab


@pytest.fixture(params=LINUX_VERSIONS)
def linux(lab, request):
    return Linux(lab, vm_name(request.param))


@pytest.fixture
def seed(machine, linux):
    """Each machine and kernel plays another sequence."""
    return sum(f"{machine}{linux.name}".encode())


def assert_random_operations_are_reported(linux, seed, rounds):
    totals = linux.check("random", seed=seed, rounds=rounds, system="own", folder="/disk")
    print(totals)
    assert [name for name in WITNESSES if not totals[name]] == []
    # A report of everything misses nothing, and would show nothing.
    assert totals["changed"] <= totals["reported"] < totals["rounds"] * totals["pages"] / 4


def test_no_change_is_missed_among_random_operations(linux, seed):
    assert_random_operations_are_reported(linux, seed, rounds=250)


def test_no_change_is_missed_when_the_module_gets_no_memory(linux, seed):
    assert linux.check("random", seed=seed + 1, rounds=25, starve=2)["starved"] > 0


def test_the_check_notices_pages_that_are_withheld(linux):
    output = linux.run("tracking_check random only=store trackers=1 withhold=50", status=1)
    assert int(re.search(r"own missed page (\d+)", output)[1]) % 50 == 0


def test_no_change_during_a_collection_is_missed(linux, seed):
    assert linux.check("race", seed=seed, overlaps=600)["overlaps"] >= 600


def test_plain_writes_are_reported_precisely_and_once(linux):
    with linux.tracker():
        for _ in range(2):
            linux.assert_precise()
        assert linux.collect() == 0


def test_a_full_ring_makes_the_report_wider(linux):
    overflows = linux.counter("overflows")
    linux.run(f"echo 512 >{PARAMETERS}/ring_entries")
    try:
        with linux.tracker():
            for _ in range(2):
                linux.write()
                assert linux.collect() > 0
            linux.write(100)
            assert linux.collect() == 0
    finally:
        linux.run(f"echo 0 >{PARAMETERS}/ring_entries")
    assert linux.counter("overflows") == overflows + 2


def test_tracking_another_process_needs_the_right_to_ptrace_it(linux):
    assert len(linux.run("tracking_check rights").splitlines()) == 3


def test_a_tracker_learns_nothing_of_other_processes(linux):
    assert linux.check("privacy") == {"after_fork": 0, "after_writes": 0, "after_freeing": 0}


def test_bad_arguments_give_an_errno_and_a_message(linux):
    assert len(linux.run("tracking_check arguments").splitlines()) == 5


def test_a_collection_fails_once_the_target_has_gone(linux):
    assert linux.check("endings") == {"endings": 4}


def test_killing_trackers_and_targets_leaks_nothing(linux, seed):
    def hypervisor_bytes():
        return linux.lab.query("info")["memory"]["hypervisor_bytes"]

    linux.check("kills", seed=seed, rounds=3)  # fills the kernel's caches
    guest, host = linux.kernel_kib(), hypervisor_bytes()
    assert linux.check("kills", seed=seed, rounds=18) == {"rounds": 18}
    assert (linux.counter("trackers"), linux.counter("watched_pages")) == (0, 0)
    grown_kib = linux.kernel_kib() - guest
    print(f"{grown_kib=}")
    assert grown_kib < SLAB_NOISE_KIB
    # The hypervisor frees its tables only once every CPU has flushed.
    deadline = time.monotonic() + TIMEOUT
    while (now := hypervisor_bytes()) > host:
        assert time.monotonic() < deadline, f"the hypervisor has kept {now - host} bytes"


def test_tracking_carries_on_through_a_rebuild_and_a_pause(linux):
    with linux.tracker():
        for orders in (["rebuild"], ["pause", "resume"], ["rebuild", "rebuild"]):
            linux.write()
            for order in orders:
                linux.lab.order(order, linux.name)
            linux.write(100)
            linux.collect()
            linux.assert_precise()


def assert_both_logs_work_at_once(linux):
    def dirty_pages():
        return linux.lab.query(f"dirty {linux.name}")["pages"]

    def switch(state):
        linux.write()
        assert "error" not in linux.lab.command(f"dirty {linux.name} {state}")
        assert linux.collect() == 0

    with linux.tracker():
        switch("on")
        try:
            dirty_pages()
            linux.assert_precise()
            assert dirty_pages() >= MANY_PAGES
            linux.write()
            assert dirty_pages() >= MANY_PAGES
            assert linux.collect() == 0
            assert dirty_pages() < MANY_PAGES
        finally:
            switch("off")
        linux.assert_precise()


def test_the_guests_log_and_the_hypervisors_leave_each_other_alone(linux):
    assert_both_logs_work_at_once(linux)


def assert_hotplug_loses_nothing(linux):
    with linux.tracker():
        for state in (0, 1):
            linux.write()
            assert linux.step(f"run echo {state} >{CPU1_ONLINE}") == {"status": 0}
            linux.collect()
            linux.assert_precise()


def test_writes_survive_their_cpu_going_offline_and_coming_back(linux):
    assert_hotplug_loses_nothing(linux)


def test_the_module_unloads_only_when_unused_and_loads_again(linux):
    with linux.tracker():
        assert linux.step("run rmmod transom") != {"status": 0}
    linux.run(f"rmmod transom && ! test -e /dev/transom && insmod {GUEST_MODULE}")
    with linux.tracker():
        linux.assert_precise()


def test_the_kernel_has_logged_no_warning(linux):
    linux.assert_no_warning()


def test_tracking_works_with_neither_pml_nor_a_shadow_vmcs(tmp_path):
    sections = host_section(pml="off", vmcs_shadowing="off"), small_vm("hello")
    with boot_linux(tmp_path, "intel", ["6.1"], *sections) as lab:
        linux = Linux(lab, vm_name("6.1"))
        assert_random_operations_are_reported(linux, seed=1, rounds=100)
        linux.check("race", overlaps=150)
        assert_both_logs_work_at_once(linux)
        assert_hotplug_loses_nothing(linux)
        linux.assert_no_warning()


def test_writing_and_collecting_meet_their_targets():
    """Beside the best peer only: the others take most of the benchmark's time."""
    figures = writes.measure_methods(["transom", "pagemap-scan"])
    assert {figure.met for figure in figures if figure.target} == {True}, report.table(figures)
