"""The guest's log of written pages and the host's count of them, side by side."""

import pytest
from lab import boot, host_section, small_vm, steady_vm

PAGES = 600
# The guest's stack, data, ring and page tables.
OWN_PAGES = 24

SETUPS = {
    "intel": ("intel", {}),
    "intel-fallbacks": ("intel", {"pml": "off", "vmcs_shadowing": "off"}),
    "amd": ("amd", {}),
}


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def lab(setup, tmp_path_factory):
    on, host = SETUPS[setup]
    writer = small_vm("writer", "write_log", cmdline=f"serve=yes pages={PAGES}")
    sections = [host_section(**host), steady_vm(vcpus=1), writer]
    with boot(tmp_path_factory.mktemp("log"), sections, "--on", on, "--memory", "128M") as lab:
        lab.wait_until_steady()
        yield lab


@pytest.fixture
def writer(lab):
    with lab.running("writer") as mark:
        lab.wait_for_guest(mark, "writer", "serving$")
        yield


def write(lab):
    lab.wait_since(lab.type_to("writer", "w"), "written$")


def collect(lab):
    return int(lab.wait_since(lab.type_to("writer", "c"), r"collected (\d+)\n")[1])


def count(lab):
    return lab.query("dirty writer")["pages"]


def test_neither_watcher_uses_up_the_others_writes(lab, writer):
    assert lab.query("dirty writer on") == {"counting": True}
    write(lab)
    assert PAGES <= count(lab) <= PAGES + OWN_PAGES
    assert collect(lab) == PAGES

    write(lab)
    assert collect(lab) == PAGES
    assert PAGES <= count(lab) <= PAGES + OWN_PAGES
    assert count(lab) <= OWN_PAGES

    write(lab)
    lab.query("dirty writer off")
    write(lab)
    assert collect(lab) == 2 * PAGES
    assert "not counting" in lab.query("dirty writer")["error"]


def test_log_and_count_carry_on_through_a_rebuild_and_a_pause(lab, writer):
    lab.query("dirty writer on")
    write(lab)
    lab.order("rebuild", "writer")
    lab.order("pause", "writer")
    assert PAGES <= count(lab) <= PAGES + OWN_PAGES
    assert count(lab) == 0
    lab.order("resume", "writer")
    write(lab)
    assert collect(lab) == 2 * PAGES


def test_exits_are_one_for_512_pages_with_pml_and_one_for_each_without(lab, setup, writer):
    def exits():
        return {name: e["count"] for name, e in lab.query("stats writer")["exits"].items()}

    before = exits()
    write(lab)
    assert collect(lab) == PAGES
    grown = {name: count - before[name] for name, count in exits().items()}
    features = lab.query("info")["features"]
    assert features["pml"] == features["vmcs_shadowing"] == (setup == "intel")
    assert (grown["hypercall"], grown["forbidden"]) == (1, 0)
    assert grown["memory-fault"] == (0 if setup == "intel" else PAGES)
    assert grown["log-full"] <= (PAGES // 512 if setup == "intel" else 0)


def test_tables_are_given_back(lab, writer):
    def used():
        return lab.query("info")["memory"]["hypervisor_bytes"]

    before = used()
    lab.query("dirty writer on")
    assert used() > before
    lab.query("dirty writer off")
    # Frames that were split for their code are joined too.
    assert used() <= before
