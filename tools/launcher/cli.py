"""The command line, and the one place where errors and signals become an exit status."""

import os
import re
import signal
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from launcher import commands, config, environment, kernels, packages, streams, suites
from launcher.errors import STATUS_FAILURE, STATUS_SIGNAL_BASE, LauncherError
from launcher.machine import Machine
from launcher.process import say

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
MAX_TIMEOUT_SECONDS = 1e8


class _Signalled(BaseException):
    """Unwinds the stack, so that the emulator is ended and the terminal restored."""

    def __init__(self, number: int) -> None:
        self.number = number


def _size(text: str) -> int:
    try:
        return config.parse_size(text)
    except LauncherError as error:
        raise ArgumentTypeError(str(error)) from error


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= MAX_TIMEOUT_SECONDS:
            return float(text)
    raise ArgumentTypeError(f'"{text}" is not a positive number of seconds')


def _setting(text: str) -> tuple[str, str]:
    if not (setting := re.fullmatch(r"(\w+) *= *(.+)", text)):
        raise ArgumentTypeError(f'"{text}" is not KEY=VALUE')
    return setting[1].lower(), setting[2]


def _add_boot_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--on",
        choices=("intel", "amd"),
        default=Machine.on,
        help="Bochs with VMX (the default), or QEMU with SVM",
    )
    add("--cpus", type=int, default=Machine.cpus, metavar="N", help="the machine's CPUs (2)")
    add("--nodes", type=int, default=Machine.nodes, metavar="N", help="its NUMA nodes (1)")
    add("--memory", type=_size, default=Machine.memory, metavar="SIZE", help="its memory (512M)")
    add("--cpu-model", metavar="NAME", help="its CPU model, as the emulator names it")
    add(
        "--under",
        choices=("transom", "kvm", "none"),
        default="transom",
        help="run the guests on Transom (the default), on stock QEMU/KVM, or bare",
    )
    add("--kernel", choices=kernels.METAPACKAGES, help="the default VM's Debian kernel (6.12)")
    add(
        "--file",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="copy a file or folder into the default VM; may repeat",
    )
    add("--criu", action="store_true", help="put Debian's CRIU into the default VM")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a [host] setting for the default VM's configuration; may repeat",
    )
    add("--timeout", type=_seconds, metavar="SECONDS", help="give up, with status 124")


def _test(args: Namespace) -> int:
    return suites.run_suites([args.suite] if args.suite else list(suites.SUITES))


def _parser(arguments: Sequence[str]) -> ArgumentParser:
    parser = ArgumentParser(prog="transom", description="Builds, boots and tests Transom.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        return subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    run = command("run", "boot a configuration, or a default Linux VM with a shell")
    run.add_argument("config", type=Path, nargs="?", metavar="CONFIG")
    _add_boot_options(run)
    run.set_defaults(action=commands.run)

    exec_ = command("exec", "run a command as root in the default VM")
    _add_boot_options(exec_)
    exec_.add_argument("command", nargs=REMAINDER, metavar="-- CMD", help="with its arguments")
    exec_.set_defaults(action=commands.exec_, config=None)

    test = command("test", "run every test, or one suite")
    test.add_argument("suite", nargs="?", choices=suites.SUITES)
    test.set_defaults(action=_test)

    bench_parser = command("bench", "measure Transom beside its peers")
    if arguments[:1] == ["bench"]:
        packages.ensure(packages.ANY_BOOT + packages.WORKLOADS + packages.VENV)
        environment.enter(arguments)
        from launcher import bench

        bench.add_arguments(bench_parser)
        bench_parser.set_defaults(action=bench.main)

    check = command("check", "check a configuration, and print it in canonical form")
    check.add_argument("config", type=Path, metavar="CONFIG")
    check.set_defaults(action=commands.check)

    image = command("image", "make a boot image for a real server")
    image.add_argument("config", type=Path, metavar="CONFIG")
    image.add_argument("--iso", type=Path, required=True, metavar="FILE", help="for CD or USB")
    image.set_defaults(action=commands.image)

    sdk = command("sdk", "install the libraries, headers and programs for guests")
    sdk.add_argument("prefix", metavar="PREFIX", help="a folder such as /usr/local or ~/.local")
    sdk.set_defaults(action=commands.install_sdk)
    return parser


def _on_signal(number: int, _frame: object) -> None:
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    raise _Signalled(number)


def _die_of(number: int) -> int:
    """A calling shell stops its own script only if its child died of the signal."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return STATUS_SIGNAL_BASE + number


def main(arguments: Sequence[str]) -> int:
    streams.open_missing()
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _on_signal)
    try:
        args = _parser(arguments).parse_args(arguments)
        return int(args.action(args))
    except _Signalled as signalled:
        return _die_of(signalled.number)
    except BrokenPipeError:
        return _die_of(signal.SIGPIPE)
    except LauncherError as error:
        say(str(error))
        return error.status
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return STATUS_FAILURE
