"""Bad arguments end with a message that names the cause, before anything boots."""

import os
import subprocess

import pytest

from launcher import cli, config, default_vm, emulator
from launcher.errors import UsageError
from launcher.machine import GIB, MIB, Machine
from launcher.workspace import ROOT


@pytest.fixture
def refusal(monkeypatch, capfd, tmp_path):
    """A function from arguments to the launcher's status and standard error."""
    monkeypatch.setattr(cli, "ENDING_SIGNALS", ())
    monkeypatch.setattr(cli.packages, "ensure", lambda names: None)
    monkeypatch.setattr(emulator, "start", lambda boot: pytest.fail("an emulator was started"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.conf").touch()

    def refuse(arguments):
        try:
            status = cli.main(arguments.split())
        except SystemExit as ending:
            status = ending.code
        output, errors = capfd.readouterr()
        assert output == ""
        return status, errors

    return refuse


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("run --on arm", "invalid choice"),
        ("run --cpus 0", "1 to 8 CPUs"),
        ("run --cpus 9", "1 to 8 CPUs"),
        ("run --on amd --cpus 256", "1 to 255 CPUs"),
        ("run --cpus 2 --nodes 3", "1 to 2 nodes"),
        ("run --memory 512", "a number and a unit"),
        ("run --memory 40000K", "whole number of MiB"),
        ("run --nodes 2 --memory 48M", "each node at least 32M"),
        ("run --timeout 0", "positive number"),
        ("run --timeout nan", "positive number"),
        ("run --timeout inf", "positive number"),
        ("run --set apicv", "KEY=VALUE"),
        ("run --set mitigations=some", "on or off"),
        ("run --under kvm --set apicv=off", "means nothing with --under kvm"),
        ("run --under none --set mitigations=off", "means nothing with --under none"),
        ("run missing.conf", "missing.conf: No such file"),
        ("run .", "not a regular file"),
        ("run a.conf --kernel 6.1", "--kernel is for the default VM"),
        ("run a.conf --set apicv=off", "--set is for the default VM"),
        ("run a.conf --file a.conf", "--file is for the default VM"),
        ("exec --", "needs a command"),
        ("exec --bogus -- true", "unrecognized arguments: --bogus"),
        ("test everything", "invalid choice"),
        ("sdk", "PREFIX"),
        ("sdk a.conf", "a.conf is not a folder"),
        ("sdk a.conf/usr/local", "a.conf is not a folder"),
        ("image a.conf", "--iso"),
        ("image missing.conf --iso a.iso", "missing.conf: No such file"),
    ],
)
def test_bad_arguments_give_status_2_and_the_cause(refusal, arguments, cause):
    status, errors = refusal(arguments)
    assert status == 2
    assert cause in errors


def test_sdk_refuses_a_prefix_that_the_user_may_not_write_to(refusal, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
    status, errors = refusal("sdk new/prefix")
    assert status == 2
    assert f"you may not write to {tmp_path}." in errors


def test_sdk_does_not_take_an_empty_prefix_for_the_current_folder(refusal, capfd):
    assert cli.main(["sdk", ""]) == 2
    assert "needs a folder" in capfd.readouterr().err


def test_exec_gives_the_statuses_of_a_shell_for_what_it_cannot_run(refusal):
    assert refusal("exec -- ./a.conf") == (126, "launcher: ./a.conf: not an executable file\n")
    assert refusal("exec -- ./missing") == (127, "launcher: ./missing: command not found\n")


def test_exec_leaves_the_options_after_the_command_alone():
    arguments = ["exec", "--cpus", "1", "--", "grep", "--cpus", "--", "-h"]
    args = cli._parser(arguments).parse_args(arguments)
    assert (args.cpus, args.command) == (1, arguments[3:])


@pytest.mark.parametrize("text", ["512M", "512 MB", "512MiB", "512m", "0.5G", ".5g", "524288K"])
def test_sizes_may_be_written_as_in_a_configuration(text):
    assert config.parse_size(text) == 512 * MIB


@pytest.mark.parametrize("memory", [512 * MIB, 8 * GIB])
def test_default_vm_gets_most_of_the_memory_in_whole_frames(memory):
    size = default_vm.guest_memory(Machine(memory=memory), 12 * MIB, 3 * MIB)
    assert memory * 0.85 < size < memory - 15 * MIB
    assert size % (2 * MIB) == 0


@pytest.mark.parametrize("initrd_size", [2 * MIB, 70 * MIB, 900 * MIB])
def test_memory_that_a_refusal_suggests_is_enough(initrd_size):
    with pytest.raises(UsageError, match=r"use --memory \d+M") as refused:
        default_vm.guest_memory(Machine(memory=64 * MIB), 12 * MIB, initrd_size)
    enough = config.parse_size(str(refused.value).split()[-3])
    assert default_vm.guest_memory(Machine(memory=enough), 12 * MIB, initrd_size) > initrd_size


def test_script_works_through_a_link_whatever_python_settings_the_user_has(tmp_path):
    (tmp_path / "link").symlink_to(ROOT / "transom")
    (tmp_path / "argparse.py").write_text("raise SystemExit('the wrong argparse')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    usage = subprocess.check_output(["./link", "--help"], cwd=tmp_path, env=environment, text=True)
    assert usage.startswith("usage: transom")
