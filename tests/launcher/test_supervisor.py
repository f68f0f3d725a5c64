"""When a run ends and with what status, and when typed bytes go to the machine."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from launcher import bochs, qemu, supervisor
from launcher.boot import Boot
from launcher.console import Gate
from launcher.errors import LauncherError
from launcher.machine import Machine

PANIC = b"[    1.500000] Kernel panic - not syncing: no init\r\n"


def boot(under, *, linux=True):
    return Boot(Machine(), Path("boot.iso"), under, linux)


class Run:
    """A supervisor, and an emulator that plays a script: strings are events, bytes are output."""

    def __init__(self, monkeypatch, under="transom", guest_must_start=False):
        self.boot, self.lines, self.serial, self.ended = boot(under), [], bytearray(), False
        self.now, self.script = 1.0, []
        monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.supervisor = supervisor.Supervisor(self, guest_must_start=guest_must_start)

    def pump(self, timeout, _watch):
        if not self.script:
            self.now += 1000 if timeout is None else max(timeout, 0) + 0.001
        elif isinstance(self.script[0], str):
            self.lines.append(self.script.pop(0))
        else:
            self.serial += self.script.pop(0)
        return []

    def guest_status(self):
        return 0

    def step(self):
        self.supervisor.observe(self.supervisor.pump([])[0])

    def finishes(self, *script):
        self.script += script
        for _ in range(len(self.script) + 2):
            if not self.supervisor.finished:
                self.step()
        return self.supervisor.finished

    def failure(self):
        with pytest.raises(LauncherError) as failed:
            self.supervisor.status()
        assert failed.value.status == 125
        return str(failed.value)


@pytest.fixture
def run(monkeypatch):
    return Run(monkeypatch)


@pytest.mark.parametrize(("reported", "status"), [(0, 0), (3, 3), (256, 255)])
def test_status_is_the_one_that_the_host_reports(run, reported, status):
    assert not run.finishes("ready", "vm a running", "vm a off")
    assert run.finishes(f"exit {reported}")
    assert run.supervisor.status() == status


def test_guest_cannot_end_the_run_by_printing_an_event(run):
    assert not run.finishes("vm a running", b"exit 0\n", b'transom: vm "a" crashed: no\n')
    assert run.finishes("exit 0")
    assert run.supervisor.status() == 0


def test_last_output_is_read_even_if_the_launcher_was_held_up(run):
    run.script = ["exit 0", b"last words"]
    run.step()
    run.now += 60
    assert run.finishes()
    assert run.supervisor.recent_text() == "last words"


@pytest.mark.parametrize("cause", ["panic: page fault", 'vm "a" crashed: triple fault'])
def test_failure_is_given_with_its_cause(run, cause):
    assert run.finishes("exit 125", b"transom: " + cause[:9].encode(), cause[9:].encode() + b"\r\n")
    assert run.failure() == cause


def test_error_of_the_boot_loader_ends_the_run(run):
    assert run.finishes("error no room")
    assert run.failure() == "no room"


def test_linux_panic_ends_the_run(run):
    assert run.finishes("vm a running", PANIC)
    assert run.failure() == "Kernel panic - not syncing: no init"


def test_linux_panic_lets_the_other_vms_finish(run):
    assert not run.finishes("vm a running", "vm b running", b"[a] " + PANIC)
    assert run.finishes("vm b off")
    assert "no init" in run.failure()


def test_stopping_a_panicked_vm_lets_the_run_go_on(run):
    assert not run.finishes("vm a running", "vm b running", b"[a] " + PANIC, "vm a stopped")


@pytest.mark.parametrize("default_vm", [False, True])
def test_vm_that_cannot_start_ends_the_run_only_if_it_is_the_default_one(monkeypatch, default_vm):
    assert Run(monkeypatch, guest_must_start=default_vm).finishes("vm a failed") == default_vm


def test_only_a_bare_guest_may_turn_the_machine_off(monkeypatch):
    bare, hosted = Run(monkeypatch, "none"), Run(monkeypatch, "transom")
    bare.ended = hosted.ended = True
    assert bare.supervisor.status() == 0
    assert "the run failed" in hosted.failure()


@pytest.mark.parametrize(
    ("emulator", "returncode", "log", "status"),
    [
        (qemu, 0, "qemu-system-x86_64: warning: TCG lacks a feature\n", 0),
        (qemu, 7, "", 3),
        (qemu, 1, "qemu-system-x86_64: unable to find CPU model\n", None),
        (qemu, 0, "Triple fault\n", None),
        (qemu, -9, "", None),
        (bochs, 1, "[ACPI  ] >>PANIC<< ACPI control: soft power off\n", 0),
        (bochs, 1, "[CPU0  ] >>PANIC<< exception(): 3rd (13) exception\n", None),
    ],
)
def test_failure_of_an_emulator_is_not_taken_for_a_status(emulator, returncode, log, status):
    assert emulator.guest_status(returncode, log) == status


def test_input_waits_until_transom_is_ready():
    gate = Gate(boot("transom"), keyboard=True)
    assert gate.release(b"a", b"/ # ", host_ready=False) == b""
    assert gate.release(b"b", b"", host_ready=False) == b""
    assert gate.release(b"c", b"", host_ready=True) == b"abc"


def test_input_for_a_bare_linux_waits_for_its_prompt():
    gate = Gate(boot("none"), keyboard=False)
    assert gate.release(b"a", b"[    0.1] Linux #1 SMP # ", host_ready=False) == b""
    assert gate.release(b"b", b"\r\n/ #", host_ready=False) == b""
    assert gate.release(b"", b" ", host_ready=False) == b"ab"


def test_input_for_another_kernel_waits_for_any_output():
    gate = Gate(boot("kvm", linux=False), keyboard=False)
    assert gate.release(b"a", b"", host_ready=False) == b""
    assert gate.release(b"", b"hello", host_ready=False) == b"a"


def test_person_can_answer_an_unknown_prompt():
    gate = Gate(boot("none"), keyboard=True)
    assert gate.release(b"a", b"", host_ready=False) == b""
    assert gate.release(b"", b"well? ", host_ready=False) == b""
    assert gate.release(b"b", b"", host_ready=False) == b"ab"
