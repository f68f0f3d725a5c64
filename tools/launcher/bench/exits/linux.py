"""The instructions that the whole machine runs from Linux's entry point to its init."""

from functools import partial
from pathlib import Path

from launcher import build, counters
from launcher.bench import counted
from launcher.bench.model import Figure, Options, Target
from launcher.errors import LauncherError
from launcher.initramfs import Initramfs
from launcher.kernels import debian_kernel
from launcher.machine import LINUX_CMDLINE, MIB, Guest, Host, Machine
from launcher.workspace import scratch_dir

MEMORY = 256 * MIB
BARE = Machine(cpus=1, memory=MEMORY)
HOSTING = Machine(cpus=1, memory=2 * MEMORY)
CMDLINE = f"{LINUX_CMDLINE} mitigations=off nokaslr {BARE.bare_linux_flags()}"
MOST_TIMES_BARE = 1.05

TAG_ENTRY = 16
TAG_INIT = 17  # the same in tests/bench/init.c

# Linux's x86 boot protocol.
SETUP_SECTS = 0x1F1
SECTOR_SIZE = 512
ENTRY_64 = 0x200

CLD_CLI = b"\xfc\xfa"
MOV_RAX = b"\x48\xb8"
PAUSE = b"\xf3\x90"
JMP_SHORT = b"\xeb"
JMP_SIZE = 2


def mark_entry(bzimage: bytes) -> bytes:
    """Sets a marker at the 64-bit entry point, through which the other entry points also lead.

    The first two instructions there make way for a jump into the padding before them, where a stub
    sets the marker, runs those two, and jumps back. RAX holds nothing at that point.
    """
    entry = (bzimage[SETUP_SECTS] + 1) * SECTOR_SIZE + ENTRY_64
    magic = (counters.MAGIC + TAG_ENTRY).to_bytes(8, "little")
    stub = MOV_RAX + magic + PAUSE + CLD_CLI + JMP_SHORT + bytes([JMP_SIZE])
    jump = JMP_SHORT + (-len(stub) - JMP_SIZE).to_bytes(1, "little", signed=True)
    start, end = entry - len(stub), entry + JMP_SIZE
    if bzimage[start:end] != bytes(len(stub)) + CLD_CLI:
        raise LauncherError("cannot mark this kernel's entry: it is not CLD and CLI after padding")
    return bzimage[:start] + stub + jump + bzimage[end:]


def _guest(version: str, scratch: Path) -> Guest:
    kernel = scratch / "vmlinuz"
    kernel.write_bytes(mark_entry(debian_kernel(version).image.read_bytes()))
    init = build.build("image", "bench_init") / "tests/bench/bench_init"
    image = Initramfs()
    image.add_console()
    image.add_file("/init", init.read_bytes())
    return Guest("linux", kernel, image.write(scratch / "initrd"), CMDLINE, memory=MEMORY)


def _boot(guest: Guest, host: Host) -> counters.Counts:
    run = counted.run(BARE if host.under == "none" else HOSTING, host, guest, b"bench init")
    return counters.between(run.samples, TAG_ENTRY, TAG_INIT)[0]


def _details(span: counters.Counts) -> dict[str, object]:
    return {
        "instructions": span.instructions,
        "in_guest_mode": span.guest,
        "repeats": span.repeats,
        "idle_ticks": span.idle,
        "exits": dict(span.exits.most_common()),
    }


def _figures(version: str, options: Options) -> list[Figure]:
    with scratch_dir() as scratch:
        boot = partial(_boot, _guest(version, scratch))
        runs = list(counted.under_each_peer(options, f"Linux {version}", boot))
    figures = []
    for label, spans in runs:
        name = f"Linux {version}, {label}"
        millions = {peer: span.instructions / 1e6 for peer, span in spans.items()}
        target = Target.relative(f"none x {MOST_TIMES_BARE}", MOST_TIMES_BARE, millions.get("none"))
        details = {peer: _details(span) for peer, span in spans.items()}
        exits = {peer: span.exits.total() for peer, span in spans.items()}
        figures += [
            Figure("Million instructions from entry to init", name, millions, target, details),
            Figure("Exits from entry to init", name, exits),
        ]
    return figures


def measure(options: Options) -> list[Figure]:
    return [figure for version in options.kernels for figure in _figures(version, options)]
