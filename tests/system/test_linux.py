"""Debian's kernels as guests: both at once, with two vCPUs each, on two CPUs of poisoned RAM."""

import re

import pytest
from harness import LINUX_PROMPT, LINUX_VERSIONS, built_program, linux_initramfs, linux_section
from lab import ALL_FALLBACKS, boot, host_section, small_vm, steady_vm

from launcher.initramfs import INTERACTIVE_SHELL

NAMES = {version: f"linux{version.replace('.', '_')}" for version in LINUX_VERSIONS}
READY = "user space runs"
REBUILDS = 10
# QEMU arms a watchpoint when MOV writes DR7, and not when VMRUN loads it, so it mixes up those of
# guests that share a CPU. There, the steady guests check the debug registers by reading them.
WATCHPOINTS = {"intel": 4, "amd": 0}

each_version = pytest.mark.parametrize("version", LINUX_VERSIONS)


def initramfs(folder):
    script = f"echo {READY}\n{INTERACTIVE_SHELL}"
    return linux_initramfs(folder / "initrd", script, programs=[built_program("registers")])


def wait_for_prompt(lab, name, mark=0):
    """From here on the VM is silent, and cannot write into the answers of another."""
    lab.wait_for_guest(mark, name, rf"{READY}$(?s:.*?)^\[{name}\] {LINUX_PROMPT}")


@pytest.fixture(scope="module")
def lab(machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linux")
    initrd = initramfs(folder)
    sections = [host_section(poison="on"), small_vm("scan", memory="64M")]
    sections += [linux_section(name, initrd, version, vcpus=2) for version, name in NAMES.items()]
    with boot(folder, sections, "--on", machine, "--cpus", 2) as lab:
        for name in NAMES.values():
            wait_for_prompt(lab, name)
        yield lab


def assert_no_warning(lab, name):
    assert lab.run_in(name, "dmesg -r | grep -c 'Linux version'") == "1\n"
    assert lab.kernel_warnings(name) == []
    assert lab.run_in(name, "cat /proc/sys/kernel/tainted") == "0\n"


def start_checking_registers(lab, name, machine, seed):
    with lab.attached(name):
        lab.send_line(f"registers {seed} {WATCHPOINTS[machine]}")
        lab.expect("checking with 4 threads")


def finish_checking_registers(lab, name, machine):
    with lab.attached(name):
        lab.send_line("")
        totals = lab.expect(r"(\d+) rounds, (\d+) corrupt, (\d+) writes, (\d+) hits")
        lab.wait_for_linux()
    rounds, corrupt, writes, hits = map(int, totals.groups())
    assert rounds >= 400
    assert corrupt == 0
    assert hits == writes == rounds * WATCHPOINTS[machine]


@each_version
def test_linux_boots_with_no_warning(lab, version):
    assert lab.run_in(NAMES[version], "uname -r").startswith(f"{version}.")
    assert_no_warning(lab, NAMES[version])


@each_version
def test_linux_finds_its_cpus_and_the_fast_clock_and_apic_without_flags(lab, version):
    name = NAMES[version]
    assert lab.run_in(name, "nproc") == "2\n"
    assert "x2apic enabled" in lab.run_in(name, "dmesg | grep -i x2apic")
    clocks = lab.run_in(name, "cat /sys/devices/system/clock*/clock*0/current_*").split()
    assert clocks in (["lapic-deadline", "tsc"], ["lapic-deadline", "tsc-early"])


def test_two_vms_keep_their_registers_under_load_and_a_third_finds_no_poison(lab, machine):
    for seed, name in enumerate(NAMES.values()):
        start_checking_registers(lab, name, machine, seed)
    lab.run_to_exit("scan").assert_passed()
    for name in NAMES.values():
        finish_checking_registers(lab, name, machine)
        assert_no_warning(lab, name)


@each_version
def test_busy_linux_carries_on_through_rebuilds_and_a_pause(lab, machine, version):
    name = NAMES[version]
    boot_id = lab.run_in(name, "cat /proc/sys/kernel/random/boot_id")
    start_checking_registers(lab, name, machine, 5)
    for _ in range(REBUILDS):
        lab.order("rebuild", name)
    lab.order("pause", name)
    lab.order("resume", name)
    finish_checking_registers(lab, name, machine)
    lab.order("rebuild", name)
    # Only a working timer on each CPU ends these.
    lab.run_in(name, "taskset 1 usleep 1000 && taskset 2 usleep 1000")
    assert lab.run_in(name, "cat /proc/sys/kernel/random/boot_id") == boot_id
    assert_no_warning(lab, name)


@each_version
def test_linux_takes_a_cpu_offline_and_back(lab, version):
    online = "/sys/devices/system/cpu/cpu1/online"
    commands = f"echo 0 >{online}; grep -c ^processor /proc/cpuinfo; echo 1 >{online}"
    assert lab.run_in(NAMES[version], f"{commands}; taskset 2 echo back") == "1\nback\n"


def test_linux_reboots_and_powers_off_beside_its_neighbour(lab):
    name, neighbour = NAMES["6.1"], NAMES["6.12"]
    mark = lab.type_to(name, "poweroff\r")
    assert lab.wait_for_ending(mark, name) == "powered off"
    wait_for_prompt(lab, name, lab.order("start", name))
    mark = lab.type_to(name, "reboot\r")
    assert lab.wait_for_ending(mark, name) == "rebooted"
    wait_for_prompt(lab, name, lab.wait_since(mark, " rebooted$").end())
    assert_no_warning(lab, name)
    assert re.fullmatch(r"6\.12\..*\n", lab.run_in(neighbour, "uname -r"))


@pytest.mark.parametrize(
    ("on", "host", "options"),
    [
        pytest.param("intel", ALL_FALLBACKS, [], id="intel-fallbacks"),
        pytest.param("intel", {}, ["--cpu-model", "broadwell_ult"], id="intel-broadwell"),
        pytest.param("amd", ALL_FALLBACKS, [], id="amd-fallbacks"),
    ],
)
def test_linux_runs_on_the_fallbacks(tmp_path, on, host, options):
    linux = linux_section("linux", initramfs(tmp_path), "6.1", vcpus=2)
    with boot(tmp_path, [host_section(**host), linux, steady_vm()], "--on", on, *options) as lab:
        wait_for_prompt(lab, "linux")
        start_checking_registers(lab, "linux", on, 1)
        lab.order("rebuild", "linux")
        finish_checking_registers(lab, "linux", on)
        assert_no_warning(lab, "linux")
        lab.ask()
