"""What the launcher tells GRUB and the emulators, and what it takes from a configuration."""

import shlex
import struct
from urllib.parse import unquote

import pytest

from launcher import boot, build, config, numa
from launcher.errors import UsageError
from launcher.grub import BootImage
from launcher.machine import GIB, MIB, Guest, Host, Machine


def multiboot_kernel(path):
    """The smallest kernel that transom-check accepts: a header with its load addresses."""
    magic, flags, base = 0x1BADB002, 1 << 16, MIB
    header = (magic, flags, -(magic + flags) % 2**32, base, base, 0, 0, base + 32)
    path.write_bytes(struct.pack("<8I", *header) + b"\xf4")
    return path


@pytest.fixture
def plan(monkeypatch, tmp_path):
    """A function from a configuration to its Boot and GRUB's commands. No ISO is written."""
    scratch, commands = tmp_path / "scratch", []

    def write(image, iso, **_options):
        commands.extend(map(shlex.split, image.script(supervised=False).splitlines()))
        return iso

    def make(text, under="transom"):
        (tmp_path / "my lab.conf").write_text(text)
        return boot.for_config(Machine(), Host(under), tmp_path / "my lab.conf", scratch), commands

    monkeypatch.setattr(BootImage, "write", write)
    monkeypatch.setattr(build, "hypervisor", lambda: tmp_path / "k")
    multiboot_kernel(tmp_path / "k")
    return make


def test_modules_are_named_as_the_configuration_writes_them(plan, tmp_path):
    name = "it's 100% $é ~"
    (tmp_path / name).write_text("initrd")
    _, commands = plan(f'[vm a]\nkernel = ./k\ninitrd = "{name}"\n[vm b]\nkernel = ./k\n')
    modules = [words[2:] for words in commands if words[0] == "module2"]
    assert [unquote(encoded) for _, encoded in modules] == ["my lab.conf", "./k", name]
    assert not set(modules[-1][1]) & set(" '$~é")
    assert (tmp_path / f"scratch/iso{modules[-1][0]}").read_text() == "initrd"


def test_transom_gets_a_faulty_configuration_and_the_files_that_exist(plan):
    _, commands = plan("[vm a]\nkernel = missing\n[vm b]\nkernel = k\nmemory = 32\n")
    assert [words[-1] for words in commands if words[0] == "module2"] == ["my%20lab.conf", "k"]


def test_serial_line_is_the_console_of_the_configuration(plan):
    assert plan("[host]\nconsole = COM2\n[vm a]\nkernel = k\n")[0].machine.com_port == 2


def test_bare_machine_gets_the_one_vm_that_starts(plan):
    text = '[vm a]\nkernel = k\nautostart = no\n[vm b]\nkernel = k\ncmdline = $a; #b "c d"\n'
    assert plan(text, "none")[1] == [["multiboot", "/kernel", "$a;", "#b", "c d"], ["boot"]]


def test_bare_machine_refuses_two_vms(plan):
    with pytest.raises(UsageError, match="cannot start 2 VMs"):
        plan("[vm a]\nkernel = k\n[vm b]\nkernel = k\n", "none")


def test_other_hosts_refuse_a_faulty_configuration(plan):
    with pytest.raises(config.ConfigError, match=r"my lab\.conf:3: "):
        plan("[vm a]\nkernel = k\nmemory = 32\n", "kvm")


def test_generated_configuration_reads_back_as_the_same_guest(tmp_path):
    guest = Guest("a", multiboot_kernel(tmp_path / "k"), None, "x=1 # y; z", 3, 2 * GIB)
    host = Host(mitigations=False, settings=(("apicv", "off"),))
    settings = config.sections(config.canonical(config.generate(host, [guest], tmp_path)))
    (read,) = config.started_guests(settings, tmp_path)
    assert settings["host"]["mitigations"] == settings["host"]["apicv"] == "off"
    assert vars(read) | {"kernel": read.kernel.resolve()} == vars(guest)


def test_unknown_setting_is_a_usage_error(tmp_path):
    guest = Guest("a", multiboot_kernel(tmp_path / "k"))
    with pytest.raises(UsageError, match="colour"):
        boot.for_guests(Machine(), Host(settings=(("colour", "red"),)), [guest], tmp_path)


def test_nodes_of_bochs_skip_the_hole_below_4_gib():
    ranges = list(numa.memory_ranges(Machine(nodes=2, memory=4 * GIB)))
    assert ranges == [(0, 0, 2 * GIB), (1, 2 * GIB, 3 * GIB), (1, 4 * GIB, 5 * GIB)]


def test_nodes_share_out_every_cpu_and_every_byte():
    machine = Machine(cpus=7, nodes=3, memory=515 * MIB)
    assert [machine.node_of(cpu) for cpu in range(7)] == [0, 0, 0, 1, 1, 2, 2]
    assert machine.node_memory() == [170 * MIB, 170 * MIB, 175 * MIB]


@pytest.mark.parametrize(("make", "size"), [(numa.srat, 48 + 4 * 16 + 2 * 40), (numa.slit, 44 + 4)])
def test_acpi_tables_have_their_length_and_checksum(make, size):
    table = make(Machine(cpus=4, nodes=2))
    assert len(table) == int.from_bytes(table[4:8], "little") == size
    assert sum(table) % 256 == 0
