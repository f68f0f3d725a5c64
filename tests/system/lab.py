"""A machine with several VMs, driven from Transom's shell, and the guests of tests/guests on it."""

import itertools
import re
import string
import time
from contextlib import contextmanager
from dataclasses import dataclass

from harness import TIMEOUT, Session, built_guest, vm_section, write_config

ALL_FALLBACKS = dict.fromkeys(
    ("apicv", "vpid", "gigabyte_pages", "x2apic", "pml", "vmcs_shadowing", "mitigations"), "off"
)
# QEMU's clock is the wall clock, so on `amd` this notice tells only that this computer is busy.
LATE_TIMER = re.compile(r"\] hrtimer: interrupt took \d+ ns$")
LIVE_STATES = ("starting", "running", "paused")


def host_section(**keys):
    return "\n".join(["[host]", *(f"{key} = {value}" for key, value in keys.items()), ""])


def small_vm(name, kernel=None, **keys):
    """A VM of a kernel of tests/guests, which waits for `start` unless it is told otherwise."""
    defaults = {"kernel": built_guest(kernel or name), "memory": "16M", "autostart": "off"}
    return vm_section(name, **defaults | {key: value for key, value in keys.items() if value != ""})


def steady_vm(name="steady", seed=1, vcpus=2, apic="xapic"):
    """A VM that checks itself. While it runs, the launcher outlives the end of any other VM."""
    cmdline = f"seed={seed} apic={apic}"
    return small_vm(name, "steady", cmdline=cmdline, vcpus=vcpus, autostart="on")


@dataclass(frozen=True)
class Report:
    """What a guest printed in one run, without the prefix."""

    lines: list[str]

    def names(self, verdict):
        found = (re.match(rf"{verdict} (\w+)", line) for line in self.lines)
        return {match[1] for match in found if match}

    def value(self, key):
        (line,) = (line for line in self.lines if line.startswith(f"{key} "))
        return line.removeprefix(f"{key} ")

    def assert_passed(self, absent=()):
        """A test that does not run is a failure, unless the caller has named it."""
        text = "\n".join(line for line in self.lines if not line.startswith("PASS "))
        assert self.names("FAIL") == set(), text
        assert self.names("ABSENT") == set(absent), text
        assert self.names("PASS"), text
        assert "END with 0 failures" in self.lines, text


class Lab(Session):
    """Between the calls of these methods, the console is at the prompt of Transom's shell."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.on_amd = "amd" in arguments
        self._keys = itertools.cycle(string.ascii_lowercase)

    def mark(self):
        """A place in the transcript, for `wait_since`."""
        return len(self.transcript)

    def wait_since(self, mark, pattern):
        """Like `wait_for`, for output after the mark."""
        return self.wait_for(rf"\A(?s:.{{{mark}}}.*?)(?:{pattern})")

    def wait_for_guest(self, mark, name, pattern):
        """Waits for a line of a VM, but not once the VM has ended."""
        match = self.wait_since(mark, rf"^\[{name}\] {pattern}|(?P<ended>{_ending(name)})")
        assert not match["ended"], self.transcript[mark:][-4000:]
        return match

    def wait_for_ending(self, mark, name):
        """Returns what Transom says of the VM, such as "powered off"."""
        line = self.wait_since(mark, f"({_ending(name)})")[1]
        ending = line.removeprefix(f'transom: vm "{name}" ').rstrip()
        # The state changes later than the message, once the VM's memory has been given back.
        deadline = time.monotonic() + TIMEOUT
        while ending != "rebooted" and self.state(name) in LIVE_STATES:
            assert time.monotonic() < deadline, f"{name} has {ending}, but still runs"
        return ending

    def report(self, mark, name):
        rows = re.findall(rf"^\[{name}\] (.*)$", self.transcript[mark:], re.MULTILINE)
        # The console may show the start of a slow line, and then all of it on another row.
        pairs = itertools.pairwise([*rows, ""])
        return Report([row for row, following in pairs if not following.startswith(row)])

    def state(self, name):
        return {vm["name"]: vm["state"] for vm in self.query("list")}[name]

    def order(self, verb, name):
        """Runs a command on a VM, which must accept it. Returns a mark from before."""
        mark = self.mark()
        output = self.command(f"{verb} {name}")
        assert "error: " not in output, output
        return mark

    @contextmanager
    def running(self, name):
        """Starts a VM, and sees to it that it costs the later tests of this boot nothing."""
        try:
            yield self.order("start", name)
        finally:
            if self.child.isalive() and self.state(name) in LIVE_STATES:
                self.order("stop", name)

    def run_to_exit(self, name):
        """Runs a guest with tests to its end, and returns its report."""
        with self.running(name) as mark:
            ending = self.wait_for_ending(mark, name)
        report = self.report(mark, name)
        status = 1 if report.names("FAIL") else 0
        assert ending == f"exited with status {status}", self.transcript[mark:][-4000:]
        return report

    @contextmanager
    def attached(self, name):
        self.attach(name)
        try:
            yield
        finally:
            if self.child.isalive():
                self.open_shell()

    def type_to(self, name, keys):
        """Returns a mark from before. The VM's answer may come with its prefix or without."""
        mark = self.mark()
        with self.attached(name):
            self.send(keys)
        return mark

    def run_in(self, name, command, status=0):
        """Runs a command in a Linux guest's shell, and returns its output."""
        with self.attached(name):
            output = self.linux(command, status)
            # A prompt that came after detaching would be shown amid another VM's output.
            self.wait_for_linux()
        return output

    def kernel_warnings(self, name):
        """A Linux guest's messages of levels 0 to 4, which run from an emergency to a warning."""
        lines = self.run_in(name, "dmesg -r | sed -n '/^<[0-4]>/p'").splitlines()
        return [line for line in lines if not (self.on_amd and LATE_TIMER.search(line))]

    def ask(self, name="steady"):
        """Has a steady guest check all of itself once more. Returns its TSC."""
        assert self.state(name) == "running", "\n".join(self.report(0, name).lines)
        key, mark = next(self._keys), self.mark()
        with self.attached(name):
            self.send(key)
            answer = self.expect(rf"steady {key}, TSC (\d+)\r*\n|{_ending(name)}")
        assert answer[1], self.transcript[mark:][-4000:]
        return int(answer[1])

    def wait_until_steady(self, name="steady", mark=0):
        self.wait_for_guest(mark, name, r"steady on \d+ CPUs$")


def _ending(name):
    return rf'transom: vm "{name}" (?:powered off|exited with status|crashed|rebooted).*\n'


@contextmanager
def boot(folder, sections, *options):
    """Boots a configuration of at least two VMs, so that their lines have prefixes."""
    with Lab(write_config(folder, *sections), *options) as lab:
        lab.open_shell()
        yield lab
