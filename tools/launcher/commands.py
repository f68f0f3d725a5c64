"""What `run`, `exec`, `check`, `image` and `sdk` do with their parsed arguments."""

import os
import shlex
import shutil
import signal
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from launcher import (
    boot,
    build,
    console,
    criu,
    default_vm,
    emulator,
    execute,
    packages,
    sdk,
    streams,
)
from launcher.errors import STATUS_TIMEOUT, LauncherError, UsageError
from launcher.initramfs import Initramfs
from launcher.kernels import DEFAULT_VERSION
from launcher.machine import Host, Machine
from launcher.process import say
from launcher.supervisor import Supervisor
from launcher.workspace import scratch_dir


def _require_file(path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path}: not a regular file")
        path.open("rb").close()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error


def _host(args: Namespace) -> Host:
    settings = dict(args.set)
    allowed = {"transom": set(settings), "kvm": {"mitigations"}, "none": set()}[args.under]
    if refused := sorted(set(settings) - allowed):
        raise UsageError(f"--set {refused[0]} means nothing with --under {args.under}")
    mitigations = settings.pop("mitigations", "on").lower()
    if mitigations not in ("on", "off"):
        raise UsageError(f"--set mitigations={mitigations}: the value must be on or off")
    kernel = args.kernel or DEFAULT_VERSION
    return Host(args.under, mitigations == "on", kernel, tuple(settings.items()))


def _prepare(args: Namespace) -> tuple[Machine, Host]:
    """Checks the options, then asks for all packages at once: one command installs them."""
    machine = Machine(args.on, args.cpus, args.nodes, args.memory, args.cpu_model)
    host = _host(args)
    needed = [*packages.COMPILER, *packages.ISO]
    needed += () if args.config else packages.MODULE
    needed += packages.CRIU if args.criu else ()
    needed += packages.BOCHS if machine.on == "intel" else ()
    needed += packages.QEMU if machine.on == "amd" or host.under == "kvm" else ()
    packages.ensure(needed)
    return machine, host


@contextmanager
def _time_limit(seconds: float | None, explain: Callable[[], str]) -> Iterator[None]:
    """A timer, because the launcher may be blocked on output that nobody reads."""

    def give_up(_number: int, _frame: object) -> None:
        raise LauncherError(f"gave up after {seconds:g} s{explain()}", STATUS_TIMEOUT)

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _default_boot(
    args: Namespace, machine: Machine, host: Host, image: Initramfs, scratch: Path
) -> boot.Boot:
    if args.criu:
        criu.add_to(image, host.kernel)
    guest = default_vm.guest(machine, host, image.write(scratch / "default.cpio"))
    return boot.for_guests(machine, host, [guest], scratch)


def _refuse_default_vm_options(args: Namespace) -> None:
    given = {
        "--file": args.file,
        "--criu": args.criu,
        "--set": args.set,
        "--kernel": args.kernel and args.under != "kvm",
    }
    for option, value in given.items():
        if value:
            raise UsageError(f"{option} is for the default VM, and cannot go with a configuration")


def run(args: Namespace) -> int:
    if args.config:
        _refuse_default_vm_options(args)
        _require_file(args.config)
    machine, host = _prepare(args)
    with scratch_dir() as scratch:
        if args.config:
            plan = boot.for_config(machine, host, args.config, scratch)
        else:
            system = sdk.initramfs(host.kernel, default_vm.SHELL_SCRIPT, args.file)
            plan = _default_boot(args, machine, host, system, scratch)
        with emulator.start(plan) as running, _time_limit(args.timeout, lambda: ""):
            say(f"booting the {machine.on} machine")
            supervisor = Supervisor(running, guest_must_start=not args.config)
            return console.attach(running, supervisor)


def exec_(args: Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("exec needs a command, as in: transom exec -- uname -a")
    machine, host = _prepare(args)
    with scratch_dir() as scratch:
        system = execute.initramfs(host.kernel, command, args.file)
        plan = _default_boot(args, machine, host, system, scratch)
        with emulator.start(plan) as running:
            # A program that reads standard error should find only the command's there.
            if os.isatty(streams.STDERR):
                say(f"booting the {machine.on} machine")
            supervisor = Supervisor(running, guest_must_start=True)
            with _time_limit(args.timeout, lambda: f"\n{supervisor.recent_text()}".rstrip()):
                return execute.attach(running, supervisor)


def check(args: Namespace) -> int:
    checker = build.checker()
    os.execv(checker, [checker, args.config])


def image(args: Namespace) -> int:
    _require_file(args.config)
    packages.ensure(packages.COMPILER + packages.ISO)
    with scratch_dir() as scratch:
        iso = boot.for_server(args.config, scratch)
        try:
            shutil.copyfile(iso, args.iso)
        except OSError as error:
            raise UsageError(f"cannot write {args.iso}: {error.strerror}") from error
    say(f"wrote {args.iso}")
    return 0


def install_sdk(args: Namespace) -> int:
    if not args.prefix:
        raise UsageError("sdk needs a folder to install in, as in: transom sdk ~/.local")
    prefix = Path(args.prefix).absolute()
    sdk.install(prefix)
    say(f"installed the SDK in {prefix}. If your tools do not search there, use:")
    say(f"  export PKG_CONFIG_PATH={shlex.quote(str(prefix / 'lib/pkgconfig'))}")
    say(f"  cmake -DCMAKE_PREFIX_PATH={shlex.quote(str(prefix))}")
    return 0
