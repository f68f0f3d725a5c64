"""The instructions that the whole machine runs from Linux's entry point to its init."""

from functools import partial
from pathlib import Path

from launcher import build, counters
from launcher.bench import counted
from launcher.bench.model import Figure, Options, Peer, Target
from launcher.errors import LauncherError
from launcher.initramfs import Initramfs
from launcher.kernels import debian_kernel
from launcher.machine import MIB, QUICK_CMDLINE, Guest, Host, Machine
from launcher.workspace import scratch_dir

MEMORY = 256 * MIB
BARE = Machine(cpus=1, memory=MEMORY)
HOSTING = Machine(cpus=1, memory=2 * MEMORY)
CMDLINE = f"{QUICK_CMDLINE} mitigations=off nokaslr {BARE.bare_linux_flags()}"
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


def figures_of(name: str, spans: dict[Peer, counters.Counts]) -> list[Figure]:
    def millions(counter: str) -> dict[Peer, float]:
        return {peer: getattr(span, counter) / 1e6 for peer, span in spans.items()}

    instructions = millions("instructions")
    bare = instructions.get("none")
    target = Target(f"none x {MOST_TIMES_BARE}", MOST_TIMES_BARE * bare if bare else None)
    details = {peer: _details(span) for peer, span in spans.items()}
    ratios = {peer: count / bare for peer, count in instructions.items()} if bare else {}
    exits = {peer: span.exits.total() for peer, span in spans.items()}
    figures = [
        Figure("Million instructions to init", name, instructions, target, details, decimals=1),
        Figure("Times the bare machine's instructions", name, ratios, decimals=3),
        Figure("Million REP iterations to init", name, millions("repeats"), decimals=1),
        Figure("Million idle ticks to init", name, millions("idle"), decimals=1),
        Figure("Exits to init", name, exits),
    ]
    return [figure for figure in figures if figure.values]


def measure(options: Options) -> list[Figure]:
    figures = []
    for version in options.kernels:
        with scratch_dir() as scratch:
            boot = partial(_boot, _guest(version, scratch))
            for label, spans in counted.under_each_peer(options, f"Linux {version}", boot):
                figures += figures_of(f"Linux {version}, {label}", spans)
    return figures
