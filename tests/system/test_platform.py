"""What a kernel finds when it starts, by each boot protocol, and that its memory is clean."""

from datetime import UTC, date, datetime, timedelta

import pytest
from lab import boot, host_section, small_vm, steady_vm

CMDLINE = 'cpus=3 mib=34 taken="as  typed" # with ; both'
# As kvm-unit-tests' images expect it.
ENVIRONMENT = b"NR_CPUS=3\nMEMSIZE=34\nTEST_DEVICE=0\n"
KERNELS = {"multiboot": "platform", "pvh": "platform_pvh"}


@pytest.fixture(scope="module")
def lab(machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("platform")
    (folder / "environment").write_bytes(ENVIRONMENT)
    sections = [host_section(poison="on"), steady_vm()]
    for name, kernel in KERNELS.items():
        keys = {"vcpus": 3, "memory": "34M", "initrd": "environment", "cmdline": CMDLINE}
        sections.append(small_vm(name, kernel, **keys))
    sections.append(small_vm("wide", "platform", vcpus=64, cmdline="cpus=64 mib=16"))
    sections += [small_vm(name, "scan", memory="80M") for name in ("scan", "rescan")]
    with boot(folder, sections, "--on", machine, "--memory", "160M") as lab:
        lab.wait_until_steady()
        yield lab


@pytest.mark.parametrize("protocol", KERNELS)
def test_kernel_gets_its_platform_command_line_and_module(lab, protocol):
    report = lab.run_to_exit(protocol)
    report.assert_passed()
    assert report.value("protocol") == protocol
    # By Multiboot's custom, the kernel's own name comes first.
    start = " " if protocol == "multiboot" else "<"
    assert report.value("cmdline").endswith(f"{start}{CMDLINE}>")
    assert bytes.fromhex(report.value("module")) == ENVIRONMENT
    guests_date = date.fromisoformat(report.value("date"))
    assert abs(guests_date - datetime.now(UTC).date()) <= timedelta(days=1)


def test_vm_of_64_vcpus_runs_on_two_cpus(lab):
    lab.run_to_exit("wide").assert_passed()
    lab.ask()


def test_memory_holds_neither_the_hosts_poison_nor_an_earlier_vms_data(lab):
    # Each of these takes most of the free memory, so they must get some of the same frames.
    assert lab.query("info")["memory"]["free_bytes"] < 2 * (80 << 20)
    for name in ("scan", "rescan", "scan"):
        lab.run_to_exit(name).assert_passed()


# Bochs keeps only 2G of a machine's memory resident, so the larger VM is for QEMU.
@pytest.mark.parametrize(("machine", "mib"), [("intel", 1100), ("amd", 3100)])
def test_vm_large_enough_for_gigabyte_pages_has_all_its_memory(machine, mib, tmp_path):
    large = small_vm("large", "platform", memory=f"{mib}M", cmdline=f"cpus=1 mib={mib}")
    options = ["--on", machine, "--memory", f"{mib + 1300}M"]
    with boot(tmp_path, [steady_vm(), large], *options) as lab:
        lab.wait_until_steady()
        lab.run_to_exit("large").assert_passed()
        lab.ask()
