"""The `lint` suite: format, lint and type checks of every source file in the checkout."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from launcher import build, environment, packages
from launcher.process import Command, run_job, say
from launcher.workspace import ROOT, build_dir

PRESETS = ("image", "tools", "unit")
SCRIPTS_WITHOUT_SUFFIX = (ROOT / "transom", ROOT / ".ci/run")


def sources(*suffixes: str) -> Iterator[Path]:
    builds = (ROOT / "build", build_dir(PRESETS[0]).parent)
    for folder, children, names in os.walk(ROOT):
        children[:] = sorted(
            child for child in children if child[0] != "." and Path(folder, child) not in builds
        )
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(suffixes))


def _tidy_file(source: Path, database: Path | None) -> bool:
    if database is None:
        say(f"{source} is compiled in no preset, so clang-tidy cannot check it")
        return False
    command: Command = ["clang-tidy", "--quiet", "-p", database, source]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode != 0:
        sys.stderr.write((result.stdout + result.stderr).decode(errors="replace"))
    return result.returncode == 0


def _clang_tidy() -> bool:
    """Checks each file once, with the options of the first preset that compiles it."""
    databases: dict[Path, Path] = {}
    for preset in PRESETS:
        folder = build.build(preset)
        for entry in json.loads((folder / "compile_commands.json").read_text()):
            databases.setdefault(Path(entry["file"]).resolve(), folder)
    files = list(sources(".c"))
    say(f"clang-tidy, on {len(files)} files")
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return all(list(pool.map(_tidy_file, files, map(databases.get, files))))
    finally:
        pool.shutdown(cancel_futures=True)


def run_checks() -> bool:
    packages.ensure(packages.LINTERS)
    python = environment.python()
    commands: dict[str, Command] = {
        "clang-format": ["clang-format", "--dry-run", "--Werror", *sources(".c", ".h")],
        "ruff check": [python, "-m", "ruff", "check", "--quiet"],
        "ruff format": [python, "-m", "ruff", "format", "--check", "--quiet"],
        "mypy": [python, "-m", "mypy"],
        "shellcheck": ["shellcheck", *SCRIPTS_WITHOUT_SUFFIX, *sources(".sh")],
    }
    results = {}
    for name, command in commands.items():
        say(name)
        results[name] = run_job(command, cwd=ROOT)
    results["clang-tidy"] = _clang_tidy()
    if failed := [name for name, passed in results.items() if not passed]:
        say(f"these checks failed: {', '.join(failed)}")
    return not failed
