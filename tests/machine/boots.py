"""The boots of the test image: boots.py IMAGE TEST runs test_TEST. CTest lists them."""

import re
import sys
import time
from dataclasses import replace
from pathlib import Path

from rig import INITRD, TYPED, Run, boot, madt, spcr

from launcher.machine import GIB, MIB, Machine

QEMU = Machine("amd", cpus=2, memory=64 * MIB)
BOCHS = Machine("intel", cpus=3, memory=64 * MIB)
FAILED = 125

ONE_TEST = "every_cpu_answers_the_ipis_meant_for_it"

# Two of three sockets are filled. Node 1 has no CPUs, and node 2 no memory.
SERVER = """
    -smp 6,sockets=3,cores=3,maxcpus=9
    -object memory-backend-ram,id=low,size=1G,reserve=off -numa node,nodeid=0,memdev=low,cpus=0-2
    -object memory-backend-ram,id=high,size=4G,reserve=off -numa node,nodeid=1,memdev=high
    -numa node,nodeid=2,cpus=3-8
"""

# The eighth variable MTRR, for 64 KiB in the middle of a 2 MiB page.
ODD_MTRR = [(0x20E, (513 * MIB) | 6), (0x20F, 0xFF_FFFF_0000 | 0x800)]


def assert_passed(run: Run) -> None:
    assert run.status == 0
    assert re.search(r"transom: [1-9]\d* tests, 0 failures", run.output)
    assert "ticks off" not in run.output


def assert_all_passed(run: Run) -> None:
    assert_passed(run)
    assert TYPED.decode() in run.output
    assert abs(int(run.facts("time")[0]) - time.time()) < 600


def assert_panicked(run: Run, message: str) -> None:
    assert run.status == FAILED
    assert re.search(f"^transom: panic: {message}", run.output, re.MULTILINE)


def test_server_with_nodes_and_sparse_apic_ids(image: Path) -> None:
    run = boot(image, "all", replace(QEMU, memory=5 * GIB), options=SERVER, msrs=ODD_MTRR)
    assert_all_passed(run)
    assert run.facts("modes") == ["xapic one-shot"]
    assert run.facts("cpu") == ["0 on 0", "1 on 0", "2 on 0", "4 on 2", "5 on 2", "6 on 2"]
    low, high, empty = map(int, run.facts("node"))
    assert GIB - 4 * MIB < low <= GIB and 4 * GIB - 4 * MIB < high <= 4 * GIB and empty == 0
    assert int(run.facts("image")[0], 16) > GIB
    assert run.facts("mtrr edge")[:3] == [hex(MIB), hex(513 * MIB), hex(513 * MIB + 0x10000)]


def test_small_machine_with_poisoned_ram(image: Path) -> None:
    machine = replace(QEMU, cpus=1, memory=32 * MIB, cpu_model="max,-pdpe1gb,-smep")
    run = boot(image, "all", machine, host="poison = on")
    assert_all_passed(run)
    assert int(run.facts("image")[0], 16) < 32 * MIB
    assert run.facts("modules") == [str(len(INITRD) + 4096)]


def test_x2apic_and_tsc_deadline_on_bochs(image: Path) -> None:
    run = boot(image, "all", BOCHS)
    assert_all_passed(run)
    assert run.facts("modes") == ["x2apic tsc-deadline"]
    assert len(run.facts("cpu")) == BOCHS.cpus
    # Its CPUID claims 1.5 GHz.
    assert abs(int(run.facts("tsc")[0]) - BOCHS.ips) < BOCHS.ips / 1000


def test_x2apic_is_off_on_request_unless_the_firmware_chose_it(image: Path) -> None:
    run = boot(image, "alarm_rings_once_on_each_cpu", BOCHS, host="x2apic = off")
    assert_passed(run)
    assert run.facts("modes") == ["xapic tsc-deadline"]

    run = boot(image, ONE_TEST, BOCHS, host="x2apic = off", msrs=[(0x1B, 0xFEE00D00)])
    assert_passed(run)
    assert run.facts("modes") == ["x2apic tsc-deadline"]
    assert "x2apic = off is ignored" in run.output


def test_dead_and_unreachable_cpus_are_left_out(image: Path) -> None:
    run = boot(image, ONE_TEST, QEMU, tables=[madt([300, 7, 1, 0])])
    assert_passed(run)
    assert run.facts("cpu") == ["0 on 0", "1 on 0"]
    assert "the CPU with APIC ID 7 does not start" in run.output
    assert "need x2APIC: going on without 1" in run.output


def test_cpu_limit_is_512(image: Path) -> None:
    assert_passed(boot(image, ONE_TEST, QEMU, tables=[madt([0, *range(1000, 1511)])]))

    run = boot(image, ONE_TEST, QEMU, tables=[madt(range(513))])
    assert run.status == FAILED
    assert "transom: this machine has 513 CPUs, and the limit is 512" in run.output


def test_unfit_machine_is_told_what_it_lacks(image: Path) -> None:
    for model, lacks in [("max,-nx,-xsave", "NX, XSAVE"), ("qemu32", "long mode, NX, XSAVE")]:
        run = boot(image, "all", replace(QEMU, cpu_model=model))
        assert run.status == FAILED
        assert run.output.endswith(f"transom: this CPU cannot run Transom: it lacks {lacks}\n")

    run = boot(image, "all", QEMU, without=["apic"])
    assert run.status == FAILED
    assert "it lacks an ACPI table of CPUs" in run.output


def test_console_on_another_port_is_not_a_blind_boot(image: Path) -> None:
    run = boot(image, ONE_TEST, QEMU, host="console = com2", tables=[spcr(0x3F8)])
    assert "1 tests, 0 failures" in run.com2
    assert run.output == "transom: the console is com2; for this line, set console = com1\n"

    run = boot(image, ONE_TEST, QEMU, host="console = com3")
    assert_passed(run)
    assert "console = com3, but there is no such UART: using com1" in run.output


def test_unsupervised_machine_turns_itself_off(image: Path) -> None:
    assert_passed(boot(image, ONE_TEST, QEMU, supervised=False))


def test_stack_overflow_panics_and_stops_the_other_cpus(image: Path) -> None:
    run = boot(image, "stack_overflow", replace(QEMU, cpus=3))
    assert_panicked(run, r"stack overflow in recurse\+0x")
    assert "backtrace of CPU 1," in run.output
    assert re.search("recurse recurse overflow_or_chatter .*smp_enter", " ".join(run.backtrace()))
    assert "chatter\n" not in run.output.partition("panic")[2]


def test_code_is_not_writable_and_data_not_executable(image: Path) -> None:
    run = boot(image, "write_to_code", QEMU)
    address = run.facts("image")[0]
    assert_panicked(run, rf"page fault: write to protected address {address} in write_to_code\+")

    run = boot(image, "run_data", QEMU)
    assert_panicked(run, "page fault: execution of protected address")


def test_machine_check_panics_without_a_usable_stack(image: Path) -> None:
    run = boot(image, "machine_check", QEMU)
    assert_panicked(run, "machine check")
    assert "machine_check" in run.backtrace()


def test_fault_within_a_panic_is_reported(image: Path) -> None:
    run = boot(image, "fault_within_panic", QEMU)
    assert_panicked(run, "first")
    assert_panicked(run, "page fault: read of unmapped address 0x8 ")


if __name__ == "__main__":
    globals()[f"test_{sys.argv[2]}"](Path(sys.argv[1]))
