"""The shell's queries, as text and as JSON, agree with what the guests have done."""

import re

import pytest
from lab import boot, small_vm, steady_vm

MIB = 1 << 20
COUNT = 500
QUERIES = ("info", "list", "stats", "top", "trace")
# tests/guests/census.c causes `count` exits for each of these reasons.
COUNTED_REASONS = ("cpuid", "hypercall", "io", "mmio", "msr-read", "msr-write")


@pytest.fixture(scope="module")
def lab(machine, tmp_path_factory):
    sections = [
        steady_vm(),
        small_vm("quiet", "census", cmdline="count=0", autostart="on"),
        small_vm("counter", "census", cmdline=f"count={COUNT}", autostart="on"),
        small_vm("emulation", cmdline="then=idle"),
        small_vm("swap", vcpus=2, cmdline="then=idle"),
        small_vm("flusher", "hostile", vcpus=2, cmdline="act=endless_wbinvd"),
        small_vm("spinner", "hostile", vcpus=2, memory="20M", weight=250, cmdline="act=spin"),
    ]
    options = ["--on", machine, "--memory", "256M", "--nodes", 2]
    with boot(tmp_path_factory.mktemp("shell"), sections, *options) as lab:
        lab.wait_until_steady()
        for name in ("quiet", "counter"):
            lab.wait_for_guest(0, name, "counted$")
        yield lab


def row(text, first_word):
    (line,) = re.findall(rf"^ *{first_word} .*", text, re.MULTILINE)
    return line.split()


def run_to_idle(lab, name):
    """Returns the guest's report, and what `stats` has of its emulated instructions."""
    with lab.running(name) as mark:
        lab.wait_for_guest(mark, name, r"END with \d+ failures$")
        return lab.report(mark, name), lab.query(f"stats {name}")["emulation"]


def test_help_names_every_command(lab):
    text = lab.command("help")
    for name in (*QUERIES, "help", "start", "stop", "pause", "resume", "attach", "rebuild"):
        assert row(text, name)


def test_info_describes_the_machine(lab, machine):
    info, text = lab.query("info"), lab.command("info")
    memory = info["memory"]
    assert (info["cpus"], info["nodes"]) == (2, 2)
    assert ("Intel" if machine == "intel" else "QEMU") in info["cpu_name"]
    assert 250 * MIB < memory["total_bytes"] <= 256 * MIB
    in_use = memory["total_bytes"] - memory["free_bytes"]
    assert in_use >= 3 * 16 * MIB + memory["hypervisor_bytes"]
    assert 0 < memory["hypervisor_bytes"] < 8 * MIB
    for word in (info["version"], info["cpu_name"], info["backend"], *info["mitigations"]):
        assert word.lower() in text.lower()


def test_list_gives_every_vm_in_the_order_of_the_file(lab):
    vms, text = lab.query("list"), lab.command("list")
    assert (
        " ".join(vm["name"] for vm in vms) == "steady quiet counter emulation swap flusher spinner"
    )
    assert [vm["state"] for vm in vms] == 3 * ["running"] + 4 * ["stopped"]
    assert (vms[-1]["vcpus"], vms[-1]["memory_bytes"], vms[-1]["weight"]) == (2, 20 * MIB, 250)
    assert {"stopped", "2", "20M", "250"} <= set(row(text, "spinner"))


@pytest.mark.parametrize("reason", COUNTED_REASONS)
def test_stats_counts_each_exit_once_and_gives_its_cost(lab, reason):
    """The two guests differ only in their count."""
    quiet, counter = (lab.query(f"stats {name}")["exits"][reason] for name in ("quiet", "counter"))
    assert counter["count"] - quiet["count"] == COUNT
    assert counter["cycles"] > counter["count"]
    assert str(counter["count"]) in row(lab.command("stats counter"), reason)


def test_stats_counts_emulated_and_refused_instructions(lab):
    quiet, counter = (lab.query(f"stats {name}")["emulation"] for name in ("quiet", "counter"))
    assert counter["emulated"] - quiet["emulated"] == COUNT
    assert counter["refused"] == 0

    report, counted = run_to_idle(lab, "emulation")
    report.assert_passed()
    assert counted["refused"] == int(report.value("refused")) > 0


def test_instruction_swapped_after_the_exit_is_refused_and_counted(lab, machine):
    report, counted = run_to_idle(lab, "swap")
    report.assert_passed()
    seen_by_the_guest = int(report.value("refused"))
    if machine == "intel":
        assert counted["refused"] == seen_by_the_guest
    else:
        # Without next-RIP, a swapped CPUID is refused too, and the guest just runs what is there.
        assert counted["refused"] >= seen_by_the_guest
    lab.ask()


def test_top_tells_busy_vms_from_idle_ones(lab):
    with lab.running("spinner") as mark:
        lab.wait_for_guest(mark, "spinner", "begins$")
        vms, text = {vm["name"]: vm for vm in lab.query("top")}, lab.command("top")
    assert vms["spinner"]["cpu_percent"] > 50
    assert sum(vm["cpu_percent"] for vm in vms.values()) <= 200 + len(vms)  # for rounding
    assert vms["steady"]["exits_per_second"] > 0
    assert (vms["quiet"]["cpu_percent"], vms["quiet"]["exits_per_second"]) == (0, 0)
    assert int(row(text, "spinner")[2]) > 50
    assert row(text, "quiet") == ["quiet", "running", "0", "0"]


def test_trace_has_each_vcpus_last_exits_while_it_is_on(lab):
    with lab.running("flusher") as mark:
        lab.wait_for_guest(mark, "flusher", "begins$")
        assert lab.query("trace flusher") == []
        assert lab.query("trace flusher on") == {"tracing": True}
        lab.ask()
        assert lab.query("trace flusher off") == {"tracing": False}
        lab.order("pause", "flusher")
        records, text = lab.query("trace flusher"), lab.command("trace flusher")
        lab.order("resume", "flusher")
        lab.ask()
        assert lab.query("trace flusher") == records

    for vcpu in range(2):
        own = [record for record in records if record["vcpu"] == vcpu]
        assert "cache-flush" in {record["reason"] for record in own}
        assert [record["tsc"] for record in own] == sorted(record["tsc"] for record in own)
    for record in records:
        assert re.search(rf"{record['tsc']} {record['reason']} +{record['rip'][2:]} ", text)


@pytest.mark.parametrize(
    "line",
    ["start steady", "resume steady", "pause spinner", "stats nobody", "stop", "list x y", "boom"],
)
def test_command_that_cannot_be_carried_out_says_so_and_changes_nothing(lab, line):
    before = lab.query("list")
    assert "error: " in lab.command(line)
    assert lab.query("list") == before


def test_error_of_a_json_query_is_json(lab):
    assert "nobody" in lab.query("stats nobody")["error"]
