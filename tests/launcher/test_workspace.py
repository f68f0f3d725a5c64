"""The cache, the build folders, and the running of suites and their processes."""

import select
import signal
import subprocess
import sys

import pytest

from launcher import build, lint, suites, workspace
from launcher.errors import LauncherError

TIMEOUT = 60


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TRANSOM_CACHE", str(tmp_path / "cache"))


def test_interrupted_download_leaves_nothing_in_the_cache():
    def fail(folder):
        (folder / "half").touch()
        raise LauncherError("no network")

    with pytest.raises(LauncherError):
        workspace.cached("thing", fail)
    made = workspace.cached("thing", lambda folder: (folder / "whole").touch())
    assert [file.name for file in made.iterdir()] == ["whole"]
    assert workspace.cached("thing", fail) == made


def test_only_abandoned_scratch_folders_are_swept_up():
    with workspace.scratch_dir() as in_use:
        abandoned = in_use.with_name("abandoned")
        abandoned.mkdir()
        with workspace.scratch_dir():
            assert in_use.exists()
            assert not abandoned.exists()
    assert not in_use.exists()


@pytest.mark.parametrize("moved", [None, "HOME_DIRECTORY", "CACHEFILE_DIR"])
def test_build_folder_is_configured_again_once_it_has_moved(tmp_path, moved):
    places = {"HOME_DIRECTORY": workspace.ROOT, "CACHEFILE_DIR": tmp_path, moved: "/old"}
    lines = [f"CMAKE_{name}:INTERNAL={place}\n" for name, place in places.items()]
    (tmp_path / "CMakeCache.txt").write_text("".join(lines))
    (tmp_path / "build.ninja").touch()
    assert build._configured_here(tmp_path) == (moved is None)


def test_linters_see_tests_but_nothing_generated(tmp_path):
    for name in ("hv/a.c", "tests/b.c", "out/CMakeCache.txt", "out/deep/c.c", ".git/d.c"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [file.name for file in lint.sources(".c", root=tmp_path)] == ["a.c", "b.c"]


def test_every_suite_runs_and_one_failure_fails_the_whole(monkeypatch, capsys):
    def broken():
        raise LauncherError("no compiler")

    runs = {"fails": lambda: False, "breaks": broken, "passes": lambda: True}
    monkeypatch.setattr(suites, "SUITES", {name: suites.Suite(runs[name], ()) for name in runs})
    assert suites.run_suites(list(runs)) == 1
    verdicts = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert verdicts == ["FAILED", "FAILED", "passed"]
    assert suites.run_suites(["passes"]) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_grandchildren_of_a_job_end_with_the_launcher(number):
    job = ["sh", "-c", "tail -f /dev/null & echo started; wait"]
    code = f"from launcher.process import run_job; run_job({job}, cwd='/')"
    command = [sys.executable, "-c", code]
    with subprocess.Popen(
        command, cwd=workspace.ROOT / "tools", stderr=subprocess.PIPE
    ) as launcher:
        assert launcher.stderr.readline() == b"started\n"
        launcher.send_signal(number)
        # The pipe is hung up once the last process that holds it has gone.
        hang_up = select.poll()
        hang_up.register(launcher.stderr, 0)
        assert hang_up.poll(TIMEOUT * 1000)
