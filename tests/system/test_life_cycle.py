"""A VM ends, starts, pauses and is rebuilt, while its neighbours notice nothing."""

import pytest
from harness import transom, write_config
from lab import boot, host_section, small_vm, steady_vm

# The key that tests/guests/ending.c takes: Transom's message, and the state after it.
ENDINGS = {
    "p": ("powered off", "off"),
    "0": ("exited with status 0", "off"),
    "3": ("exited with status 3", "off"),
    "t": ("crashed: triple fault", "crashed"),
}
REBOOTS = {"reset-port": "r", "init-to-the-boot-cpu": "i"}
STEADY_VMS = ("steady", "second")
REBUILDS = 20


@pytest.fixture(scope="module")
def lab(machine, tmp_path_factory):
    """Up to seven vCPUs share the two CPUs."""
    sections = [
        host_section(poison="on"),
        steady_vm("steady", seed=1),
        steady_vm("second", seed=2, vcpus=3, apic="x2apic"),
        small_vm("ending", vcpus=2),
    ]
    folder = tmp_path_factory.mktemp("life")
    with boot(folder, sections, "--on", machine, "--memory", "128M") as lab:
        for name in STEADY_VMS:
            lab.wait_until_steady(name)
        yield lab


def ask_all(lab):
    for name in STEADY_VMS:
        lab.ask(name)


def wait_for_boot(lab, mark):
    """The prefix is missing if the console was still attached."""
    lab.wait_since(mark, r"waiting for a key$")
    assert "FAIL" not in lab.transcript[mark:]


def end_by(lab, key):
    return lab.wait_for_ending(lab.type_to("ending", key), "ending")


def memory_after_a_start_and_a_stop(lab):
    with lab.running("ending") as mark:
        wait_for_boot(lab, mark)
    return lab.query("info")["memory"]


@pytest.mark.parametrize("key", ENDINGS)
def test_vm_ends_alone_and_can_start_again(lab, key):
    for _ in range(2):
        with lab.running("ending") as mark:
            wait_for_boot(lab, mark)
            assert (end_by(lab, key), lab.state("ending")) == ENDINGS[key]
    ask_all(lab)


@pytest.mark.parametrize("way", REBOOTS)
def test_vm_reboots_into_a_fresh_state(lab, way):
    with lab.running("ending") as mark:
        wait_for_boot(lab, mark)
        for _ in range(2):
            mark = lab.mark()
            assert end_by(lab, REBOOTS[way]) == "rebooted"
            wait_for_boot(lab, mark)
        assert lab.state("ending") == "running"
    ask_all(lab)


def test_stopped_vm_starts_afresh(lab):
    lab.order("stop", "second")
    assert lab.state("second") == "stopped"
    lab.ask("steady")
    lab.wait_until_steady("second", lab.order("start", "second"))
    ask_all(lab)


def test_paused_vm_can_be_stopped(lab):
    with lab.running("ending") as mark:
        wait_for_boot(lab, mark)
        lab.order("pause", "ending")
        lab.order("stop", "ending")
        assert lab.state("ending") == "stopped"
    ask_all(lab)


def test_paused_vm_does_not_run_and_its_clock_stands_still(lab):
    """The neighbour's TSC is the reference: it is read outside, and inside, the pause."""
    outer_start, before = lab.ask("steady"), lab.ask("second")
    lab.order("pause", "second")
    assert lab.state("second") == "paused"
    exits = lab.query("stats second")["exits"]
    inner = [lab.ask("steady") for _ in range(10)]
    assert lab.query("stats second")["exits"] == exits
    lab.order("resume", "second")
    after, outer_end = lab.ask("second"), lab.ask("steady")
    assert 0 < after - before < (outer_end - outer_start) - (inner[-1] - inner[0])


@pytest.mark.parametrize("name", STEADY_VMS)
def test_smp_guest_carries_on_through_many_rebuilds(lab, name):
    before = lab.ask(name)
    for _ in range(REBUILDS):
        lab.order("rebuild", name)
    assert lab.ask(name) > before
    ask_all(lab)


def test_no_memory_leaks_however_a_vm_ends(lab):
    before = memory_after_a_start_and_a_stop(lab)
    for key in ENDINGS:
        with lab.running("ending") as mark:
            wait_for_boot(lab, mark)
            assert lab.query("info")["memory"]["free_bytes"] <= before["free_bytes"] - (16 << 20)
            lab.order("rebuild", "ending")
            mark = lab.mark()
            assert end_by(lab, "r") == "rebooted"
            wait_for_boot(lab, mark)
            end_by(lab, key)
    assert memory_after_a_start_and_a_stop(lab) == before


@pytest.mark.parametrize(
    ("kernel", "cmdline", "status"),
    [("hello", "status=0", 0), ("hello", "status=7", 7), ("hostile", "act=triple_fault", 125)],
)
def test_end_of_the_last_vm_gives_the_launchers_status(machine, tmp_path, kernel, cmdline, status):
    only = small_vm("only", kernel, vcpus=2, cmdline=cmdline, autostart="on")
    result = transom("run", write_config(tmp_path, only), "--on", machine, "--memory", "64M")
    assert result.returncode == status, result.stdout + result.stderr
    assert (b"hello from CPU 1, APIC ID 2" if kernel == "hello" else b"begins") in result.stdout
