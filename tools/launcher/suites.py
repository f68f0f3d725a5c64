"""`transom test`: runs every suite that was asked for, whatever fails, and sums up."""

import time
from collections.abc import Callable, Sequence

from launcher import bochs, build, environment, kernels, lint, packages
from launcher.errors import LauncherError
from launcher.process import run_job, say
from launcher.workspace import ROOT

JOBS = "2"


def _ctest(preset: str) -> bool:
    options = ["--output-on-failure", "--no-tests=error", "--parallel", JOBS]
    return run_job(["ctest", *options], cwd=build.build(preset))


def _pytest(folder: str, *options: str) -> bool:
    return run_job([environment.python(), "-m", "pytest", *options, folder], cwd=ROOT)


def _unit() -> bool:
    launcher_passed = _pytest("tests/launcher", "--quiet")
    return _ctest("unit") and launcher_passed


def _machine() -> bool:
    packages.ensure(packages.QEMU + packages.ISO)
    return _ctest("image")


def _system() -> bool:
    # Done here, so that no test's time limit has to cover a download or a build.
    packages.ensure(packages.QEMU + packages.ISO + packages.BUSYBOX)
    build.build("image")
    build.build("tools")
    bochs.ensure()
    for version in kernels.METAPACKAGES:
        kernels.debian_kernel(version)
    return _pytest("tests/system", "--verbose", "--numprocesses", JOBS, "--dist", "loadgroup")


SUITES: dict[str, Callable[[], bool]] = {
    "lint": lint.run_checks,
    "unit": _unit,
    "machine": _machine,
    "system": _system,
}


def _passes(name: str) -> bool:
    say(f"suite {name}")
    try:
        return SUITES[name]()
    except LauncherError as error:
        say(str(error))
        return False


def run_suites(names: Sequence[str]) -> int:
    results = []
    for name in names:
        start = time.monotonic()
        results.append((name, _passes(name), time.monotonic() - start))
    for name, passed, seconds in results:
        print(f"{name:8} {'passed' if passed else 'FAILED'} {seconds:5.0f} s")
    return 0 if all(passed for _, passed, _ in results) else 1
