"""The `lint` suite: format, lint and type checks of every source file in the checkout."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from launcher import build, environment, kernels, module
from launcher.process import Command, jobs, run_job, say
from launcher.workspace import ROOT, scratch_dir

PRESETS = ("image", "tools", "unit")
SCRIPTS_WITHOUT_SUFFIX = (ROOT / "transom", ROOT / ".ci/run")
GENERATED_FOLDER_MARKS = ("CMakeCache.txt", "pyvenv.cfg", module.COPIES_LIST)

# Nearly all of clang-tidy's time goes on the few functions that use up the analyzer's budget of
# paths. This is the budget of its shallow mode, a third of the default.
ANALYZER_BUDGET = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=75000")


def _holds_sources(folder: Path) -> bool:
    generated = any((folder / mark).exists() for mark in GENERATED_FOLDER_MARKS)
    return not generated and not folder.name.startswith(".")


def sources(*suffixes: str, root: Path = ROOT) -> Iterator[Path]:
    for folder, children, names in os.walk(root):
        children[:] = sorted(child for child in children if _holds_sources(Path(folder, child)))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(suffixes))


def _compile_commands() -> dict[Path, object]:
    """One for each file, from the first preset that has it: clang-tidy would try them all."""
    commands: dict[Path, object] = {}
    for preset in PRESETS:
        for entry in json.loads((build.build(preset) / "compile_commands.json").read_text()):
            commands.setdefault(Path(entry["file"]).resolve(), entry)
    # The module is built for each kernel with W=1, and clang-tidy sees it as the default one does.
    for version in kernels.METAPACKAGES:
        module.build(version)
    for entry in module.compile_commands(kernels.DEFAULT_VERSION):
        commands.setdefault(Path(entry["file"]).resolve(), entry)
    return commands


def _tidy_file(database: Path, source: Path) -> bool:
    options = [f"--extra-arg={word}" for word in ANALYZER_BUDGET]
    command: Command = ["clang-tidy", "--quiet", *options, "-p", database, source]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode != 0:
        sys.stderr.write((result.stdout + result.stderr).decode(errors="replace"))
    return result.returncode == 0


def _clang_tidy() -> bool:
    commands, files = _compile_commands(), set(sources(".c"))
    strays = sorted(files - commands.keys())
    for stray in strays:
        say(f"{stray} is compiled nowhere, so clang-tidy cannot check it")
    # The largest go first, so that none is left running alone at the end.
    queue = sorted(files & commands.keys(), key=lambda file: -file.stat().st_size)
    say(f"clang-tidy, on {len(queue)} files")
    with scratch_dir() as database:
        (database / "compile_commands.json").write_text(json.dumps(list(commands.values())))
        pool = ThreadPoolExecutor(jobs())
        try:
            return all(list(pool.map(partial(_tidy_file, database), queue))) and not strays
        finally:
            pool.shutdown(cancel_futures=True)


def run_checks() -> bool:
    python = environment.python()
    scripts = list(sources(".py"))
    annotated = [script for script in scripts if not script.is_relative_to(ROOT / "tests")]
    commands: dict[str, Command] = {
        "clang-format": ["clang-format", "--dry-run", "--Werror", *sources(".c", ".h")],
        "ruff check": [python, "-m", "ruff", "check", "--quiet", *scripts],
        "ruff format": [python, "-m", "ruff", "format", "--diff", "--quiet", *scripts],
        "mypy": [python, "-m", "mypy", *annotated],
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
