"""The `amd` machine: QEMU's command line, and what its endings mean."""

import re

from launcher import build, numa
from launcher.machine import EXIT_PORT, MIB, SUPERVISOR_PORT, Machine

DEFAULT_CPU = "max"

TRIPLE_FAULT = "Triple fault"
COMPLAINT = re.compile(r"^qemu[\w-]*: (?!warning).*", re.MULTILINE)


def _numa_options(machine: Machine) -> list[str]:
    options = []
    for node, size in enumerate(machine.node_memory()):
        options += ["-object", f"memory-backend-ram,id=ram{node},size={size // MIB}M"]
        options += ["-numa", f"node,nodeid={node},memdev=ram{node}"]
        for other in range(node):
            options += ["-numa", f"dist,src={other},dst={node},val={numa.REMOTE_DISTANCE}"]
    for cpu in range(machine.cpus):
        options += ["-numa", f"cpu,node-id={machine.node_of(cpu)},socket-id={cpu}"]
    return options


def command(
    machine: Machine, iso_name: str, serial_descriptor: int, *, may_reset: bool
) -> list[str]:
    # LD_PRELOAD cannot hold a path with a space.
    mend = build.qemu_mend()
    words = ["env", f"LD_LIBRARY_PATH={mend.parent}", f"LD_PRELOAD={mend.name}"]
    words += ["qemu-system-x86_64", "-accel", "tcg,thread=multi", "-M", "q35"]
    words += ["-nodefaults", "-no-user-config", "-display", "none", "-nic", "none"]
    words += ["-cpu", machine.cpu_model or DEFAULT_CPU, "-m", f"{machine.memory // MIB}M"]
    words += ["-smp", f"{machine.cpus},sockets={machine.cpus}"]
    words += ["-drive", f"if=none,id=cd,media=cdrom,format=raw,file={iso_name}"]
    words += ["-device", "ide-cd,drive=cd,bootindex=0"]
    words += ["-chardev", f"socket,id=console,fd={serial_descriptor}"]
    words += ["-device", f"isa-serial,index={machine.com_port - 1},chardev=console"]
    words += ["-chardev", "file,id=supervisor,path=/dev/stdout"]
    words += ["-device", f"isa-debugcon,iobase={SUPERVISOR_PORT},chardev=supervisor"]
    words += ["-device", f"isa-debug-exit,iobase={EXIT_PORT},iosize=4"]
    if not may_reset:
        # Otherwise a triple fault would boot into the same fault for ever, without a word.
        words += ["-no-reboot", "-d", "cpu_reset"]
    return words + (_numa_options(machine) if machine.nodes > 1 else [])


def failure(log: str) -> str | None:
    if TRIPLE_FAULT in log:
        return "triple fault"
    return "\n".join(COMPLAINT.findall(log)) or None


def guest_status(returncode: int, log: str) -> int | None:
    """The status that the software on the machine chose, or None if QEMU failed."""
    if returncode < 0 or failure(log):
        return None
    # isa-debug-exit ends QEMU with 2 * value + 1.
    return returncode >> 1
