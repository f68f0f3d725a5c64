"""Set-up on a computer that lacks packages. Scripts stand in for dpkg, apt, sudo and id."""

import os
import shlex
import subprocess
import sys

import pytest

from launcher import packages, suites
from launcher.errors import LauncherError
from launcher.workspace import ROOT

# Knows `lld`, and a `nasm` that was removed but left its configuration behind.
DPKG_QUERY = "echo 'installed lld'; echo 'config-files nasm'; exit 1"
RECORD = "Package: headers\nDepends: base (>= 4~), headers-common (= 6), a | headers-b, kbuild-6"


@pytest.fixture
def computer(monkeypatch, tmp_path):
    """A function that sets the user up, and returns the file in which apt-get logs its calls."""

    def set_up(*, user, sudo=False, apt_status=0):
        scripts = {
            "dpkg-query": DPKG_QUERY,
            "apt-get": f'echo "$*" >>{tmp_path}/log; echo progress; exit {apt_status}',
            "apt-cache": f"echo '{RECORD}'",
            "sudo": 'shift; AS=0 exec "$@"' if sudo else "exit 1",
            "id": f"echo ${{AS:-{user}}}",
        }
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        monkeypatch.setenv("TRANSOM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(os, "geteuid", lambda: user)
        monkeypatch.setattr(packages, "_installed", set())
        return tmp_path / "log"

    return set_up


def named_packages(message):
    sudo, shell, option, script = shlex.split(message.splitlines()[-1])
    assert (sudo, shell, option) == ("sudo", "sh", "-c")
    command, _, names = script.partition(" --no-install-recommends ")
    assert command == "apt-get update; apt-get install -y"
    return set(names.split())


def test_installed_packages_need_neither_root_nor_apt(computer):
    log = computer(user=1000)
    packages.ensure(["lld"])
    assert not log.exists()


@pytest.mark.parametrize("user", [{"user": 0}, {"user": 1000, "sudo": True}])
def test_missing_packages_are_installed_after_an_update(computer, capfd, user):
    log = computer(**user)
    packages.ensure(["nasm", "lld", "clang"])
    update, install = log.read_text().splitlines()
    assert update.endswith(" update")
    assert install.endswith(" install -y --no-install-recommends clang nasm")
    assert capfd.readouterr().out == ""


def test_failed_installation_is_an_error(computer):
    computer(user=0, apt_status=100)
    with pytest.raises(LauncherError, match="could not install clang"):
        packages.ensure(["clang"])


def test_without_root_the_command_names_only_what_is_missing(computer):
    log = computer(user=1000)
    with pytest.raises(LauncherError) as refused:
        packages.ensure(["nasm", "lld", "clang"])
    assert named_packages(str(refused.value)) == {"clang", "nasm"}
    assert not log.exists()


@pytest.mark.parametrize(
    ("options", "downloaded"),
    [
        ({}, "headers"),
        ({"metapackage": True}, "base"),
        ({"along": ("headers-", "kbuild-")}, "headers headers-common kbuild-6"),
    ],
)
def test_unpacking_needs_no_root_and_takes_only_the_chosen_dependencies(
    computer, tmp_path, options, downloaded
):
    log = computer(user=1000)
    packages.unpack("headers", tmp_path, **options)
    assert log.read_text().endswith(f" download {downloaded}\n")


def test_package_that_apt_does_not_offer_is_named(computer, tmp_path):
    computer(user=1000)
    with pytest.raises(packages.NotOfferedError, match="do not offer head:"):
        packages.unpack("head", tmp_path)


def test_one_command_covers_every_suite_with_or_without_python(computer):
    computer(user=1000)
    with pytest.raises(LauncherError) as refused:
        suites.run_suites(list(suites.SUITES))
    script = subprocess.run([ROOT / "transom", "test"], capture_output=True, text=True)
    assert (script.returncode, script.stdout) == (125, "")
    assert named_packages(script.stderr) - named_packages(str(refused.value)) == {"python3", "lld"}
    assert named_packages(str(refused.value)) < named_packages(script.stderr)


def test_booting_needs_only_the_standard_library():
    code = "import launcher.cli"
    assert subprocess.run([sys.executable, "-S", "-c", code], cwd=ROOT / "tools").returncode == 0
