"""The kernels of tests/guests pass on each machine, and with each of Transom's fallbacks.

They run one after the other beside a steady guest, which shares the CPUs with them.
"""

from dataclasses import dataclass, field

import pytest
from harness import transom, write_config
from lab import ALL_FALLBACKS, Report, boot, host_section, small_vm, steady_vm


@dataclass(frozen=True)
class Setup:
    machine: str
    host: dict = field(default_factory=dict)
    cpus: int = 2
    model: str | None = None


# With one CPU, every IPI goes to a vCPU that is not running.
SETUPS = {
    "intel": Setup("intel"),
    "intel-one-cpu": Setup("intel", cpus=1),
    "intel-no-apicv": Setup("intel", {"apicv": "off"}),
    "intel-apicv-alone": Setup("intel", ALL_FALLBACKS | {"apicv": "on"}),
    "intel-broadwell": Setup("intel", model="broadwell_ult"),
    "amd": Setup("amd"),
    "amd-fallbacks-one-cpu": Setup("amd", ALL_FALLBACKS, cpus=1),
}

# VM: kernel, vCPUs, command line.
KERNELS = {
    "events": ("events", 2, ""),
    "debug": ("debug", 1, ""),
    "xapic": ("apic", 3, ""),
    "x2apic": ("apic", 3, "apic=x2apic"),
    "timer": ("timer", 1, ""),
    "x2timer": ("timer", 1, "apic=x2apic"),
    "chipset": ("chipset", 2, ""),
    "x2chipset": ("chipset", 2, "apic=x2apic"),
    "msr": ("msr", 2, ""),
    "xsave": ("xsave", 1, ""),
    "cpuid": ("cpuid", 3, ""),
    "write_log": ("write_log", 2, ""),
    "emulation": ("emulation", 1, ""),
}

# What QEMU gets wrong in instructions that never leave the guest, so that no hypervisor can mend
# it. These are left out on `amd` only.
QEMU_FAULTS = {
    "events": {
        "misaligned_access_in_ring_3_raises_ac": "it never checks alignment",
        "fault_while_delivering_an_injected_gp_becomes_df": "it forgets the injected exception",
        "software_interrupts_obey_the_gates_privilege": "its error code has the vector times 16",
    },
    "msr": {
        "address_msrs_refuse_non_canonical_values": "it takes any value for these MSRs",
    },
    "debug": {
        "single_step_works_in_an_sti_shadow": "it delays the trap after STI, as after MOV SS",
        "general_detect_guards_the_debug_registers": "it ignores DR7.GD",
        "int1_traps_and_leaves_dr6_alone": "it does not know INT1",
    },
}

# QEMU arms a breakpoint when MOV writes DR7, and leaves it so whatever VMRUN loads. So on `amd`
# these need a machine of one CPU, and no neighbour.
ARM_BREAKPOINTS = {
    "debug_registers_keep_their_values_across_exits",
    "data_breakpoints_name_their_register",
    "instruction_breakpoint_fires_once_before_an_exit",
    "skipping_an_instruction_clears_rf",
}

# The tests whose feature a CPU lacks, by model or else by machine.
ABSENT = {
    "intel": {},
    "broadwell_ult": {
        "xsave": {
            "ospke_follows_cr4",
            "compacted_size_follows_xcr0",
            "xsaves_runs_where_cpuid_offers_it",
        },
    },
    "amd": {
        "xsave": {"compacted_size_follows_xcr0", "xsaves_runs_where_cpuid_offers_it"},
        "cpuid": {"intels_tsc_leaf_agrees_with_the_pm_timer"},
        "msr": {"fast_strings_are_on"},
    },
}


def left_out(setup, kernel):
    if setup.machine != "amd":
        return set()
    return set(QEMU_FAULTS.get(kernel, {})) | (ARM_BREAKPOINTS if kernel == "debug" else set())


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    return SETUPS[request.param]


@pytest.fixture(scope="module")
def lab(setup, tmp_path_factory):
    sections = [host_section(poison="on", **setup.host), steady_vm()]
    for name, (kernel, vcpus, cmdline) in KERNELS.items():
        without = ",".join(sorted(left_out(setup, kernel)))
        sections.append(small_vm(name, kernel, vcpus=vcpus, cmdline=f"without={without} {cmdline}"))
    options = ["--on", setup.machine, "--cpus", setup.cpus, "--memory", "128M"]
    options += ["--cpu-model", setup.model] if setup.model else []
    with boot(tmp_path_factory.mktemp("kernels"), sections, *options) as lab:
        lab.wait_until_steady()
        yield lab


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_passes(lab, setup, name):
    kernel = KERNELS[name][0]
    lacking = ABSENT[setup.model or setup.machine].get(kernel, set())
    lab.run_to_exit(name).assert_passed(absent=lacking | left_out(setup, kernel))


def test_breakpoints_work_on_amd(tmp_path):
    cmdline = f"without={','.join(QEMU_FAULTS['debug'])}"
    config = write_config(tmp_path, small_vm("debug", cmdline=cmdline, autostart="on"))
    result = transom("run", config, "--on", "amd", "--cpus", 1, "--memory", "128M")
    Report(result.stdout.decode().splitlines()).assert_passed(absent=QEMU_FAULTS["debug"])


def test_steady_guest_carries_on_through_rebuilds(lab):
    for _ in range(3):
        before = lab.ask()
        lab.order("rebuild", "steady")
        assert lab.ask() > before


def test_info_says_which_features_are_in_use(lab, setup):
    info = lab.query("info")
    is_on = {key: setup.host.get(key, "on") == "on" for key in ALL_FALLBACKS}
    is_intel = setup.machine == "intel"
    assert (info["backend"], info["cpus"]) == ("vmx" if is_intel else "svm", setup.cpus)
    # Bochs's Broadwell has no posted interrupts.
    assert info["features"]["apicv"] == (is_intel and is_on["apicv"] and not setup.model)
    assert info["features"]["gigabyte_pages"] == is_on["gigabyte_pages"]
    assert info["apic_mode"].lower() == ("x2apic" if is_intel and is_on["x2apic"] else "xapic")
    if is_intel or not is_on["vpid"]:
        assert info["features"]["vpid"] == is_on["vpid"]
    if not is_on["mitigations"]:
        assert info["mitigations"] == []
    elif is_intel and not setup.model:
        assert info["mitigations"]
