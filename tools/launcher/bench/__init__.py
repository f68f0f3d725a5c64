"""`transom bench`: Transom beside its peers. docs/benchmarks.md gives the method.

A benchmark is a table of parts. A part is a function from the options to figures.
"""

import argparse

from launcher.bench import exits, report, tracking
from launcher.bench.model import PEERS, Options, Part
from launcher.errors import UsageError
from launcher.kernels import METAPACKAGES
from launcher.process import say
from launcher.workspace import build_dir

BENCHMARKS: dict[str, dict[str, Part]] = {"exits": exits.PARTS, "tracking": tracking.PARTS}

STATUS_MISSED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=list(BENCHMARKS), help="default: all of them")
    parts = list(dict.fromkeys(part for table in BENCHMARKS.values() for part in table))
    for option, choices, purpose in (
        ("--only", parts, "measure only this part"),
        ("--under", PEERS, "measure only under this host"),
        ("--mitigations", ("on", "off"), "the hypervisors' speculation mitigations"),
        ("--kernel", list(METAPACKAGES), "the Linux that is booted as a guest"),
    ):
        parser.add_argument(option, action="append", choices=choices, help=f"{purpose}; may repeat")


def _options(args: argparse.Namespace) -> Options:
    return Options(
        peers=tuple(peer for peer in PEERS if not args.under or peer in args.under),
        mitigations=tuple(
            word == "on" for word in dict.fromkeys(args.mitigations or ("on", "off"))
        ),
        kernels=tuple(dict.fromkeys(args.kernel or METAPACKAGES)),
    )


def main(args: argparse.Namespace) -> int:
    """Returns 0, or 1 if a figure misses its target."""
    options = _options(args)
    verdicts = []
    for name in [args.name] if args.name else BENCHMARKS:
        parts = [run for part, run in BENCHMARKS[name].items() if part in (args.only or [part])]
        figures = [figure for run in parts for figure in run(options)]
        if not figures:
            continue
        print(report.table(figures), flush=True)
        for path in report.write(build_dir("bench"), name, figures):
            say(f"wrote {path}")
        verdicts += [figure.met for figure in figures]
    if not verdicts:
        raise UsageError("--only and --under leave nothing to measure")
    return STATUS_MISSED if False in verdicts else 0
