"""`./transom` from end to end. Only what needs Linux boots it; the rest uses a small kernel."""

import os
import random
import re
import select
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

import pexpect
import pytest
from harness import TIMEOUT, TRANSOM, Session, transom, vm_section, write_config

WAITING = "waiting for a key"
QUIT_KEY = "\x1c"
SMALL = ("--memory", "128M")


@pytest.fixture
def config(tmp_path, guest_kernel):
    """A VM that waits, until a digit makes it exit with that status or `t` makes it crash."""
    (tmp_path / "my kernel").write_bytes(guest_kernel("ending").read_bytes())
    return write_config(tmp_path, vm_section("a", kernel="my kernel", vcpus=2, memory="32M"))


def is_raw(session):
    return not termios.tcgetattr(session.child.child_fd)[3] & termios.ICANON


def is_restored(session):
    """Waits until no process has the terminal open: a killed launcher's guardian outlives it."""
    hang_up = select.poll()
    hang_up.register(session.child.child_fd, 0)
    return hang_up.poll(TIMEOUT * 1000) and not is_raw(session)


@contextmanager
def emulator_of(launcher):
    """Yields a descriptor of the emulator's process, which must have ended with the block."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
            if int(rest.split()[1]) == launcher.pid and name.startswith(("bochs", "qemu")):
                found.append(int(stat.parent.name))
    (pid,) = found
    with open(os.pidfd_open(pid)) as emulator:
        yield emulator.fileno()
        assert select.select([emulator], [], [], TIMEOUT)[0], "the emulator is still running"


def test_run_alone_gives_a_shell_in_linux_with_a_demo_to_type_and_ends_with_it():
    with Session() as session:
        demo = session.expect(r"type:\s+(\S+)\s")[1]
        session.wait_for_linux()
        assert "taint" not in session.transcript
        assert re.search(r"(?m)^ +transom +500 +50[0-5] +0 +0$", session.linux(demo))
        kernel, user, vcpus = session.linux("uname -r; id -u; nproc").split()
        assert (kernel[:5], user, vcpus) == ("6.12.", "0", "2")
        session.send_line("sh -c 'echo wait''ing; exec cat'")
        session.expect("waiting")
        session.send("\x03")
        session.wait_for_linux()
        session.open_shell()
        assert session.query("info")["backend"] == "vmx"
        session.attach("linux")
        session.send_line("poweroff")
        assert session.wait() == 0
        assert is_restored(session)


@pytest.mark.parametrize("under", ["transom", "none"])
def test_run_types_piped_input_and_prints_only_the_console(under):
    script = b"echo $((6 * 7)) $(nproc) $(uname -r)\ntransom-demo\npoweroff\n"
    options = ["--on", "amd", "--under", under, "--kernel", "6.1", "--cpus", 3]
    result = transom("run", *options, stdin=script)
    assert result.returncode == 0, result.stderr
    assert b"\n42 3 6.1." in result.stdout
    method = {"transom": b"transom", "none": b"soft-dirty"}[under]
    assert b'The method in use is "%b"' % method in result.stdout
    assert not re.search(rb"launcher:|taint|transom\.ko|\] transom: ", result.stdout)
    assert b"launcher: booting" in result.stderr


def test_exec_carries_files_libraries_arguments_streams_and_status(machine, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/status.c").write_text("int status(void) { return 42; }")
    (tmp_path / "main.c").write_text("int status(void); int main(void) { return status(); }")
    for arguments in (
        ["-shared", "lib/status.c", "-o", "lib/libstatus.so"],
        ["main.c", "-Llib", "-lstatus", "-Wl,-rpath,$ORIGIN/lib", "-o", "main"],
    ):
        subprocess.run(["clang", *arguments], cwd=tmp_path, check=True)
    data = bytes(range(256)) + random.Random(1).randbytes(20_000)
    (tmp_path / "some data").write_bytes(data[::-1])
    script = 'cat - "some data"; printf "%s|" "$(id -u)" "$PWD" "$@" >&2; ./main'
    options = ["--on", machine, "--kernel", "6.1", "--file", "main", "--file", "some data"]
    command = ["sh", "-c", script, "sh", "it's $HOME\n", "", "--"]

    result = transom("exec", *options, "--", *command, stdin=data, cwd=tmp_path)

    lines = result.stderr.decode().splitlines(keepends=True)
    errors = "".join(line for line in lines if not line.startswith("launcher: "))
    assert (result.returncode, errors) == (42, f"0|{tmp_path}|it's $HOME\n||--|")
    assert result.stdout == data + data[::-1]


def test_exec_gives_125_and_no_output_when_linux_panics():
    crash = "echo c >/proc/sysrq-trigger"
    result = transom("exec", "--on", "amd", "--kernel", "6.1", "--", "sh", "-c", crash)
    assert (result.returncode, result.stdout) == (125, b"")
    assert b"Kernel panic - not syncing: sysrq" in result.stderr


@pytest.mark.parametrize("under", ["transom", "kvm", "none"])
def test_status_of_a_test_kernel_is_passed_on(config, under):
    result = transom("run", config, "--on", "amd", "--under", under, stdin=b"7")
    assert result.returncode == 7, result.stderr
    assert WAITING.encode() in result.stdout


def test_crash_gives_125_and_its_cause(config):
    result = transom("run", config, "--on", "amd", *SMALL, stdin=b"t")
    assert result.returncode == 125
    assert b'launcher: vm "a" crashed: triple fault' in result.stderr


def test_options_shape_the_machine_and_the_console_follows_the_configuration(machine, config):
    config.write_text("[host]\nconsole = com2\n" + config.read_text())
    with Session(config, "--on", machine, "--cpus", 3, "--nodes", 2, "--memory", ".25G") as session:
        session.expect(WAITING)
        session.open_shell()
        info = session.query("info")
        assert (info["cpus"], info["nodes"]) == (3, 2)
        assert 200 << 20 < info["memory"]["total_bytes"] <= 256 << 20
        assert session.power_off() == 0


def test_files_that_the_machine_cannot_hold_give_125_and_boot_nothing(config, tmp_path):
    (tmp_path / "initrd").write_bytes(bytes(40 << 20))
    config.write_text(config.read_text().replace("32M", "64M") + "initrd = initrd\n")
    result = transom("run", config, "--memory", "32M")
    assert (result.returncode, result.stdout) == (125, b"")
    assert b"too little memory" in result.stderr


def test_timeout_gives_124(config):
    result = transom("run", config, *SMALL, "--timeout", "0.5")
    assert result.returncode == 124
    assert b"gave up after 0.5 s" in result.stderr


def test_emulator_that_refuses_to_start_gives_125(machine, config):
    result = transom("run", config, "--on", machine, "--cpu-model", "abacus")
    assert (result.returncode, result.stdout) == (125, b"")
    assert b"CPU model" in result.stderr


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGHUP", "SIGINT"])
def test_signal_ends_the_emulator_and_restores_the_terminal(machine, config, name):
    with Session(config, "--on", machine, *SMALL) as session:
        session.expect("ends the emulator")
        with emulator_of(session.child):
            assert is_raw(session)
            session.child.kill(signal.Signals[name])
            assert session.wait() == -signal.Signals[name]
        assert is_restored(session)


def test_quit_key_ends_the_emulator_and_restores_the_terminal(config):
    with Session(config, *SMALL) as session:
        session.expect("ends the emulator")
        with emulator_of(session.child):
            session.send(QUIT_KEY)
            assert session.wait() == 128 + signal.SIGQUIT
        assert is_restored(session)


def test_death_of_the_emulator_gives_125_and_restores_the_terminal(config):
    with Session(config, "--on", "amd", *SMALL) as session:
        session.expect("ends the emulator")
        with emulator_of(session.child) as emulator:
            signal.pidfd_send_signal(emulator, signal.SIGKILL)
        assert session.wait() == 125
        assert "the emulator failed: killed" in session.transcript
        assert is_restored(session)


def test_closed_pipe_ends_a_silent_machine(config):
    command = [TRANSOM, "run", config, "--on", "amd", *SMALL, "--timeout", str(TIMEOUT)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as launcher:
        assert any(WAITING.encode() in line for line in launcher.stdout)
        with emulator_of(launcher):
            launcher.stdout.close()
            assert launcher.wait() == -signal.SIGPIPE


def test_check_prints_only_a_form_that_it_accepts_unchanged(config):
    config.write_bytes(b"[VM a]\r\nKernel\t= 'my kernel'\r\nmemory = 0.5G # plenty\r\n")
    first = transom("check", config)
    assert first.returncode == 0, first.stderr
    assert b"\nmemory  = 512M\n" in first.stdout
    config.write_bytes(first.stdout)
    assert transom("check", config).stdout == first.stdout


def test_faulty_configuration_fails_check_and_makes_no_image(config, tmp_path):
    config.write_text(config.read_text().replace("32M", "32"))
    for result in (transom("check", config), transom("image", config, "--iso", tmp_path / "iso")):
        assert (result.returncode, result.stdout) == (1, b"")
        assert b"test.conf:4: " in result.stderr
    assert not (tmp_path / "iso").exists()


@pytest.mark.parametrize("medium", ["cdrom", "disk"])
def test_image_boots_without_the_launcher_and_stays_in_the_shell(config, tmp_path, medium):
    result = transom("image", config.name, "--iso", "lab.iso", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, b""), result.stderr
    options = "-accel tcg -M q35 -cpu max -m 128M -smp 2 -nodefaults -display none -serial stdio"
    command = f"qemu-system-x86_64 {options} -drive file=lab.iso,format=raw,media={medium}"
    with pexpect.spawn(command, cwd=tmp_path, timeout=TIMEOUT) as server:
        server.expect(WAITING)
        server.send("5")
        server.expect("exited with status 5")
        server.expect("transom> ")
