"""`transom test`: runs every suite that was asked for, whatever fails, and sums up."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from launcher import bochs, build, criu, environment, initramfs, kernels, lint, module, packages
from launcher.errors import LauncherError
from launcher.process import jobs, run_job, say
from launcher.workspace import ROOT


@dataclass(frozen=True)
class Suite:
    run: Callable[[], bool]
    packages: tuple[str, ...]


def _ctest(preset: str) -> bool:
    options = ["--output-on-failure", "--no-tests=error", "--parallel", str(jobs())]
    return run_job(["ctest", *options], cwd=build.build(preset))


def _pytest(folder: str, *options: str) -> bool:
    return run_job([environment.python(), "-m", "pytest", *options, folder], cwd=ROOT)


def _unit() -> bool:
    build.build("tools")
    launcher_passed = _pytest("tests/launcher", "--quiet")
    return _ctest("unit") and launcher_passed


def _machine() -> bool:
    bochs.ensure()
    return _ctest("image")


def _system() -> bool:
    # Done here, so that no test's time limit has to cover a download or a build.
    build.build("image")
    build.build("tools", "all", "sdk")
    bochs.ensure()
    initramfs.busybox()
    criu.debian_criu()
    for version in kernels.METAPACKAGES:
        module.build(version)
    options = ["--verbose", "--durations=10", f"--numprocesses={jobs()}", "--dist=loadgroup"]
    return _pytest("tests/system", *options)


_ALL_BUILDS = packages.COMPILER + packages.UNIT_TESTS + packages.MODULE
_ALL_GUESTS = packages.ANY_BOOT + packages.WORKLOADS

SUITES = {
    "lint": Suite(lint.run_checks, _ALL_BUILDS + packages.VENV + packages.LINTERS),
    "unit": Suite(_unit, _ALL_BUILDS + packages.VENV),
    "machine": Suite(_machine, packages.COMPILER + packages.ISO + packages.QEMU),
    "system": Suite(_system, _ALL_GUESTS + packages.SYSTEM_TESTS + packages.VENV),
}


def _passes(name: str) -> bool:
    say(f"suite {name}")
    try:
        return SUITES[name].run()
    except LauncherError as error:
        say(str(error))
        return False


def run_suites(names: Sequence[str]) -> int:
    packages.ensure(package for name in names for package in SUITES[name].packages)
    results = []
    for name in names:
        start = time.monotonic()
        results.append((name, _passes(name), time.monotonic() - start))
    for name, passed, seconds in results:
        print(f"{name:8} {'passed' if passed else 'FAILED'} {seconds:5.0f} s")
    return 0 if all(passed for _, passed, _ in results) else 1
