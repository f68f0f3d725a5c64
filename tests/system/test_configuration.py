"""A bad configuration at boot: the messages are those of `check`, and the valid VMs start."""

import re

import pytest
from harness import built_guest, linux_kernel, transom, vm_section, write_config
from lab import Lab, small_vm, steady_vm

INVALID = ("unknown", "repeated", "unitless", "missing", "truncated", "cramped")


def invalid_sections(folder):
    hello, linux = built_guest("hello"), linux_kernel()
    (folder / "truncated").write_bytes(linux.read_bytes()[:100_000])
    return [
        vm_section("unknown", kernel=hello, memory="16M", colour="blue"),
        vm_section("repeated", kernel=hello, memory="16M") + "memory = 32M\n",
        vm_section("unitless", kernel=hello, memory="16"),
        vm_section("missing", kernel="nowhere", memory="16M"),
        vm_section("truncated", kernel="truncated", memory="128M"),
        vm_section("cramped", kernel=linux, memory="16M"),
    ]


def untidy(section):
    """The same settings with capitals, tabs, quotes, a comment and another unit."""
    return section.replace("memory = 16M", '# how much\n\tMEMORY\t=  "16 MiB"')


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configuration")
    greedy = small_vm("greedy", "hello", memory="4G", autostart="on")
    sections = [steady_vm(), *invalid_sections(folder), greedy, untidy(steady_vm("last", seed=2))]
    path = write_config(folder, *sections)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    return path


@pytest.fixture(scope="module")
def lab(machine, config):
    with Lab(config, "--on", machine, "--memory", "128M") as lab:
        lab.open_shell()
        for name in ("steady", "last"):
            lab.wait_until_steady(name)
        yield lab


def test_boot_gives_the_same_messages_as_check(lab, config):
    result = transom("check", config)
    messages = re.findall(r"^test\.conf:\d+: .*", result.stderr.decode(), re.MULTILINE)
    assert result.returncode == 1
    assert tuple(re.search(r'vm "(\w+)"', message)[1] for message in messages) == INVALID
    for message in messages:
        lab.wait_for(rf"^(transom: )?{re.escape(message)}$")


def test_vm_larger_than_the_machine_is_refused_at_its_line(lab, config):
    line = config.read_text().splitlines().index("memory = 4G") + 1
    lab.wait_for(rf'test\.conf:{line}: vm "greedy": memory = 4G, but only ')
    assert lab.state("greedy") == "failed"


def test_only_the_valid_vms_run(lab):
    running = {vm["name"]: vm for vm in lab.query("list") if vm["state"] == "running"}
    assert set(running) == {"steady", "last"}
    assert running["last"]["memory_bytes"] == 16 << 20
    lab.ask("last")


@pytest.mark.parametrize("name", INVALID)
def test_invalid_vm_cannot_be_started(lab, name):
    assert "error: " in lab.command(f"start {name}")


def test_shell_stays_up_when_no_vm_is_valid(machine, tmp_path):
    config = write_config(tmp_path, vm_section("missing", kernel="nowhere", memory="16M"))
    with Lab(config, "--on", machine, "--memory", "64M") as lab:
        lab.wait_for(r'test\.conf:2: vm "missing": ')
        lab.open_shell()
        assert lab.query("info")["cpus"] == 2
        assert lab.power_off() == 0


@pytest.mark.parametrize(
    ("on", "model", "lacks"),
    [
        ("amd", "max,-svm", "VMX or SVM"),
        ("amd", "max,-npt", "nested paging"),
        ("intel", "core2_penryn_t9600", "EPT"),
    ],
)
def test_cpu_that_cannot_run_guests_is_told_what_it_lacks(tmp_path, on, model, lacks):
    config = write_config(tmp_path, small_vm("hello"))
    result = transom("run", config, "--on", on, "--cpu-model", model)
    assert f"this CPU cannot run guests, as it lacks {lacks}" in result.stdout.decode()
    assert result.returncode == 125
