"""The benchmarks' arithmetic and reports, without an emulator."""

import json
from argparse import ArgumentParser
from collections import Counter
from xml.etree import ElementTree

import pytest

from launcher import bench, counters
from launcher.bench import counted, report
from launcher.bench.exits import linux, memory, micro
from launcher.bench.model import Figure, Options, Target
from launcher.errors import LauncherError, UsageError
from launcher.machine import GIB, MIB


def line(tag, cpu=0, cpus=1, instructions=0, guest=0, repeats=0, idle=0, exits=""):
    return (
        f"counters tag={tag} cpu={cpu} cpus={cpus} ticks=7 instructions={instructions}"
        f" guest={guest} repeats={repeats} idle={idle} exits={exits}"
    )


def counts(instructions, repeats=0, idle=0):
    return counters.Counts(instructions, 0, repeats, idle, Counter())


def test_counters_are_found_among_other_output():
    text = line(3, instructions=50, guest=20, repeats=4, idle=9, exits="10:2,70:1")
    (sample,) = counters.parse(["ready", f"vm a runn{text}", "exit 0"])
    assert (sample.tag, sample.ticks, sample.total.host) == (3, 7, 30)
    assert sample.total == counters.Counts(50, 20, 4, 9, Counter({"cpuid": 2, "reason-70": 1}))


def test_a_sample_that_was_cut_short_is_dropped():
    lines = [line(1, 0, 2), line(1, 1, 2), line(2, 0, 2)]
    assert [sample.tag for sample in counters.parse(lines)] == [1]


def test_a_missing_cpu_is_an_error():
    with pytest.raises(LauncherError, match="counters of CPU 1"):
        counters.parse([line(1, 0, 2), line(2, 0, 2)])


def test_a_span_sums_all_cpus_from_the_last_start_to_the_first_end():
    lines = []
    for step, tag in enumerate([1, 0, 0, 9, 1, 1]):
        lines.append(line(tag, 0, 2, instructions=10 * step, repeats=step, exits=f"10:{step}"))
        lines.append(line(tag, 1, 2, instructions=step, guest=step, idle=3 * step, exits="12:5"))
    spans = counters.between(counters.parse(lines), 0, 1)
    assert spans == [counters.Counts(22, 2, 2, 6, Counter(cpuid=2))]


def test_a_span_that_never_ends_is_an_error():
    with pytest.raises(LauncherError, match="no marker 0 followed by a marker 1"):
        counters.between(counters.parse([line(1), line(0)]), 0, 1)


def test_an_operation_costs_the_hosts_share_of_the_median_sample():
    lines, total, guest = [], 0, 0
    for host in (9000, 110, 100):
        lines.append(line(4, instructions=total, guest=guest))
        total, guest = total + host + 50, guest + 50
        lines.append(line(5, instructions=total, guest=guest))
    run = counted.Run("bench ipi tag=4 cycles=321 ns=9\nbench timer absent", counters.parse(lines))
    assert micro.costs(run) == {"ipi": micro.Cost(110, 0, {}, 3070.0, 321)}


@pytest.mark.parametrize(("instructions", "met"), [(200, True), (201, False)])
def test_an_exit_may_cost_a_share_of_kvms(instructions, met):
    costs = {"transom": micro.Cost(instructions, 0, {}, 0, 0), "kvm": micro.Cost(1004, 0, {}, 0, 0)}
    assert micro.figures_of("CPUID", 5, costs)[0].met is met


@pytest.mark.parametrize(("instructions", "met"), [(1049, True), (1051, False)])
def test_a_boot_is_judged_without_rep_iterations_and_idle_time(instructions, met):
    spans = {"transom": counts(instructions, repeats=500, idle=500), "none": counts(1000)}
    assert linux.figures_of("Linux", spans)[0].met is met


def test_a_figure_has_no_verdict_without_the_peer_of_its_target():
    assert [figure.met for figure in linux.figures_of("Linux", {"transom": counts(1)})] == [
        None
    ] * 4


def test_the_memory_allowance_grows_with_cpus_vms_vcpus_and_ram():
    fixed = 4 * MIB + (3 * 128 + 2 * 256 + 10 * 48) * 1024
    allowance = memory.Shape(cpus=3, ram=2000 * GIB, vms=2, vcpus=5).allowance()
    assert allowance == pytest.approx(fixed + GIB, abs=1)


def bzimage(entry):
    setup = bytearray(2 * 512)
    setup[linux.SETUP_SECTS] = 1
    return bytes(setup) + bytes(0x200) + entry + b"rest"


def test_marking_a_kernel_keeps_its_first_instructions_and_its_layout():
    original = bzimage(b"\xfc\xfa")
    marked = linux.mark_entry(original)
    stub = bytes.fromhex("48b8 104d4f534e415254  f390  fc fa  eb02")
    assert marked.endswith(stub + bytes.fromhex("ebee") + b"rest")
    assert len(marked) == len(original)


def test_a_kernel_with_an_unknown_entry_is_not_marked():
    with pytest.raises(LauncherError, match="cannot mark"):
        linux.mark_entry(bzimage(b"\x90\x90"))


FIGURES = [
    Figure("Cost", "small", {"transom": 90, "kvm": 1000}, Target("kvm / 5", 200), {"kvm": [1]}),
    Figure("Ratio", "boot", {"kvm": 1.25, "none": 1}, decimals=2),
    Figure("Cost", "large", {"transom": 1234, "kvm": 3000}, Target("kvm / 3", 1000)),
]


def test_the_table_sets_each_figure_beside_its_target():
    assert report.table(FIGURES).splitlines() == [
        "Cost     transom    kvm  none  at most",
        "  small       90  1,000     -      200  kvm / 5  met",
        "  large    1,234  3,000     -    1,000  kvm / 3  missed",
        "",
        "Ratio    transom    kvm  none",
        "  boot         -   1.25  1.00",
    ]


def test_the_files_hold_the_figures_and_their_targets(tmp_path):
    data, chart = report.write(tmp_path / "new", "demo", FIGURES)
    records = json.loads(data.read_text())["figures"]
    assert [record["met"] for record in records] == [True, None, False]
    assert records[0]["target"] == {"rule": "kvm / 5", "limit": 200}
    assert records[0]["details"] == {"kvm": [1]}
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    assert all(text in chart.read_text() for text in ("small", "1,234", "target"))


@pytest.fixture
def run_bench(monkeypatch):
    """Runs the command over parts that cost nothing. Returns its status and the parts' options."""
    seen = []

    def part(figures):
        return lambda options: seen.append(options) or figures

    parts = {"good": part(FIGURES[:2]), "bad": part(FIGURES[2:]), "empty": part([])}
    monkeypatch.setattr(bench, "BENCHMARKS", {"demo": parts})
    monkeypatch.setattr(report, "write", lambda *_: ())

    def run(arguments):
        parser = ArgumentParser()
        bench.add_arguments(parser)
        return bench.main(parser.parse_args(arguments.split())), seen

    return run


def test_a_missed_target_fails_the_command(run_bench):
    status, seen = run_bench("")
    assert status == 1
    assert seen[0] == Options(("transom", "kvm", "none"), (True, False), ("6.1", "6.12"))


def test_options_select_parts_and_sides(run_bench):
    arguments = "demo --only good --under transom --mitigations off --kernel 6.1"
    assert run_bench(arguments) == (0, [Options(("transom",), (False,), ("6.1",))])


def test_selecting_nothing_is_refused(run_bench):
    with pytest.raises(UsageError, match="nothing to measure"):
        run_bench("--only empty")
