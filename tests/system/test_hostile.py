"""Whatever a guest does, only that guest suffers: its neighbour, and the shell, carry on."""

import re

import pytest
from lab import boot, small_vm, steady_vm

# Each act of tests/guests/hostile, with a pattern for the cause that Transom gives.
FATAL = {
    "triple_fault": "triple fault",
    "fetch_from_nothing": r"\w",
    "page_table_in_nothing": r"\w",
    "stack_in_nothing": r"\w",
    "idt_in_nothing": r"\w",
}
SURVIVED = (
    "bad_xcr0",
    "bad_msrs",
    "bad_control_registers",
    "bad_xapic",
    "bad_x2apic",
    "bad_ports",
    "unmapped_data",
)
ENDLESS = (
    "spin",
    "halt",
    "endless_string",
    "endless_wbinvd",
    "timer_storm",
    "ipi_storm",
    "startup_storm",
)


def offenders(acts):
    return [small_vm(act, "hostile", vcpus=2, cmdline=f"act={act}") for act in acts]


@pytest.fixture(scope="module")
def lab(machine, tmp_path_factory):
    """The offender has as many vCPUs as the machine has CPUs, and so has its neighbour."""
    sections = [
        steady_vm(),
        *offenders([*FATAL, *SURVIVED, *ENDLESS, "bad_cr0", "endless_db", "console_flood"]),
    ]
    folder = tmp_path_factory.mktemp("hostile")
    with boot(folder, sections, "--on", machine, "--memory", "128M") as lab:
        lab.wait_until_steady()
        yield lab


def assert_crashes_alone(lab, act, cause):
    with lab.running(act) as mark:
        lab.wait_for_guest(mark, act, "begins$")
        assert re.match(f"crashed: .*{cause}", lab.wait_for_ending(mark, act))
        assert lab.state(act) == "crashed"
    lab.ask()


def assert_neighbour_runs_and_offender_can_be_stopped(lab, act):
    lab.ask()
    assert lab.state(act) == "running"
    lab.order("stop", act)
    assert lab.state(act) == "stopped"
    lab.ask()


def assert_survives(lab, act):
    with lab.running(act) as mark:
        lab.wait_for_guest(mark, act, "survived$")
        assert lab.report(mark, act).lines == ["begins", "survived"]
        assert_neighbour_runs_and_offender_can_be_stopped(lab, act)


def assert_exception_loop_is_intercepted(lab, act):
    """On hardware nothing else could end such a loop, though an emulator's interrupts do."""
    with lab.running(act) as mark:
        lab.wait_for_guest(mark, act, "begins$")
        counts = []
        for _ in range(2):
            lab.ask()
            counts.append(lab.query(f"stats {act}")["exits"]["exception"]["count"])
        assert 0 < counts[0] < counts[1]
        assert_neighbour_runs_and_offender_can_be_stopped(lab, act)


@pytest.mark.parametrize("act", FATAL)
def test_fatal_act_crashes_only_the_offender(lab, act):
    assert_crashes_alone(lab, act, FATAL[act])


@pytest.mark.parametrize("act", SURVIVED)
def test_bad_values_are_refused_or_harmless(lab, act):
    assert_survives(lab, act)


def test_bad_cr0_harms_at_most_the_offender(lab, machine):
    if machine == "intel":
        assert_survives(lab, "bad_cr0")
    else:
        # QEMU's MOV takes values for which a CPU raises #GP, and its VMRUN then refuses them.
        assert_crashes_alone(lab, "bad_cr0", "refused its state")


@pytest.mark.parametrize("act", ENDLESS)
def test_endless_act_does_not_hold_up_the_neighbour(lab, act):
    with lab.running(act) as mark:
        lab.wait_for_guest(mark, act, "begins$")
        assert_neighbour_runs_and_offender_can_be_stopped(lab, act)


def test_endless_db_does_not_hold_the_cpu(lab):
    assert_exception_loop_is_intercepted(lab, "endless_db")


def test_console_flood_leaves_room_for_the_neighbour_and_the_shell(lab):
    with lab.running("console_flood") as mark:
        lab.wait_for_guest(mark, "console_flood", "flood flood")
        assert_neighbour_runs_and_offender_can_be_stopped(lab, "console_flood")


@pytest.fixture(scope="module")
def intel_lab(tmp_path_factory):
    """For the acts that QEMU cannot show.

    It never checks alignment, aborts when the delivery of an event hits a watchpoint, and carries
    out a task switch that SVM should intercept.
    """
    sections = [steady_vm(), *offenders(["endless_ac", "endless_db_on_the_stack", "task_switch"])]
    with boot(tmp_path_factory.mktemp("legacy"), sections, "--memory", "128M") as lab:
        lab.wait_until_steady()
        yield lab


@pytest.mark.parametrize("act", ["endless_ac", "endless_db_on_the_stack"])
def test_exception_raised_by_its_own_delivery_does_not_hold_the_cpu(intel_lab, act):
    assert_exception_loop_is_intercepted(intel_lab, act)


def test_hardware_task_switch_crashes_only_the_offender(intel_lab):
    assert_crashes_alone(intel_lab, "task_switch", "task switch")


def test_one_cpus_vector_state_does_not_upset_the_exits_of_another(tmp_path):
    """Without tools/qemu/mend.c, the host on `amd` dies within about 200,000 exits."""
    sections = offenders(["restore_storm", "halt"])
    with boot(tmp_path, sections, "--on", "amd", "--memory", "128M") as lab:
        lab.order("start", "restore_storm")
        while lab.query("stats restore_storm")["exits"]["cpuid"]["count"] < 400_000:
            assert lab.query("top")[0]["exits_per_second"] > 0
