"""Drives the real `./transom` as a user does, for the system tests.

    config = write_config(tmp_path, f"[vm a]\\nkernel = {guest_kernel('hello')}\\nmemory = 32M")
    with Session(config, "--on", machine) as session:
        session.open_shell()
        assert session.query("info")["cpus"] == 2

Every wait is for output. The time limit only ends a test that would otherwise hang.
"""

import json
import re
import signal
import subprocess
import textwrap
import time
from functools import cache, partial

import pexpect

from launcher import build
from launcher.initramfs import INTERACTIVE_SHELL, busybox_initramfs
from launcher.kernels import DEFAULT_VERSION, METAPACKAGES, debian_kernel
from launcher.machine import LINUX_CMDLINE
from launcher.sdk import initramfs as sdk_initramfs
from launcher.workspace import ROOT

TRANSOM = ROOT / "transom"
TIMEOUT = 300
LINUX_VERSIONS = tuple(METAPACKAGES)

SHELL_KEY = "\x1d"
SHELL_PROMPT = "transom> "
LINUX_PROMPT = r"/\S* # "


def transom(*arguments, stdin=b"", timeout=TIMEOUT, **options):
    """Runs the launcher to its end, with pipes. The result's streams are bytes."""
    command = [TRANSOM, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, **options)


@cache
def built_guest(name):
    """The path of a test kernel of tests/guests."""
    path = build.build("image", "guests") / "tests/guests" / f"{name}.elf"
    assert path.exists(), f"tests/guests has no kernel called {name}"
    return path


@cache
def built_program(name):
    """The path of a Linux program of tests/system/CMakeLists.txt."""
    return build.build("tools", name) / "tests/system" / name


def linux_kernel(version=DEFAULT_VERSION):
    return debian_kernel(version).image


def linux_initramfs(path, script=INTERACTIVE_SHELL, files=(), programs=(), sdk=None):
    """Writes a BusyBox system that runs the script and powers off; by default, a shell.

    Each of `files` keeps its path, and each of `programs` is on the guest's PATH. With a kernel's
    version as `sdk`, the system has the SDK and that kernel's module, as the default VM does.
    """
    by_name = {program.name: program for program in programs}
    system = partial(sdk_initramfs, sdk) if sdk else busybox_initramfs
    return system(textwrap.dedent(script), files, by_name).write(path)


def vm_section(name, **keys):
    return "\n".join([f"[vm {name}]", *(f"{key} = {value}" for key, value in keys.items()), ""])


def linux_section(name, initrd, version=DEFAULT_VERSION, **keys):
    defaults = {"cmdline": LINUX_CMDLINE, "vcpus": 1, "memory": "160M"}
    return vm_section(name, kernel=linux_kernel(version), initrd=initrd, **defaults | keys)


def write_config(folder, *sections):
    path = folder / "test.conf"
    path.write_text("\n".join(textwrap.dedent(section) for section in sections) + "\n")
    return path


class _Transcript:
    def __init__(self):
        self.text = ""

    def write(self, text):
        self.text += text.replace("\r", "")

    def flush(self):
        """pexpect calls this after each write."""


class Session:
    """`./transom run ARGUMENTS` on a terminal. Leaving the `with` block ends it."""

    def __init__(self, *arguments, timeout=TIMEOUT):
        self.child = pexpect.spawn(
            str(TRANSOM),
            ["run", *map(str, arguments)],
            timeout=timeout,
            encoding="utf-8",
            codec_errors="replace",
        )
        self.child.delaybeforesend = None
        self.child.logfile_read = self._transcript = _Transcript()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        # pexpect's own way gives the launcher a tenth of a second, too little on a busy computer.
        self.child.kill(signal.SIGKILL)
        self.child.wait()
        self.child.close()

    @property
    def transcript(self):
        """All that has been read so far, without carriage returns."""
        return self._transcript.text

    def _fail(self, wanted):
        why = "the launcher ended" if self.child.eof() else "time ran out"
        raise AssertionError(f"{why} before {wanted!r}:\n{self.transcript[-6000:]}")

    def expect(self, pattern):
        """Consumes output up to a match of the regular expression, and returns the match."""
        if self.child.expect([re.compile(pattern), pexpect.EOF, pexpect.TIMEOUT]) != 0:
            self._fail(pattern)
        return self.child.match

    def wait_for(self, pattern):
        """Waits for a match anywhere in the transcript: for output whose order is not fixed."""
        deadline = time.monotonic() + self.child.timeout
        while not (match := re.search(pattern, self.transcript, re.MULTILINE)):
            # This matches no text, so what it reads stays available to `expect`.
            more = re.compile(rf"(?s)\A(?=.{{{len(self.child.buffer) + 1}}})")
            left = max(deadline - time.monotonic(), 0)
            if self.child.expect([more, pexpect.EOF, pexpect.TIMEOUT], left) != 0 or not left:
                self._fail(pattern)
        return match

    def send(self, text):
        self.child.send(text)

    def send_line(self, line):
        self.send(f"{line}\r")

    def wait_for_linux(self):
        self.expect(LINUX_PROMPT)

    def linux(self, command, status=0):
        """Runs a command in the attached guest's shell, and returns its output."""
        self.send_line(f'echo "<<"begin; {command}; echo "<<"end $?')
        result = self.expect(r"(?s)<<begin\r*\n(.*?)<<end (\d+)\r*\n")
        output = result[1].replace("\r", "")
        assert int(result[2]) == status, f"{command} ended with {result[2]}:\n{output}"
        return output

    def open_shell(self):
        """Opens Transom's shell. The launcher holds the key until Transom takes input."""
        self.wait_for(r"ends the emulator$")
        self.send(SHELL_KEY)
        self.expect(SHELL_PROMPT)

    def _enter(self, line):
        self.send_line(line)
        self.expect(re.escape(line) + r"\r*\n")

    def command(self, line):
        """Runs a command in Transom's shell, and returns what came before the next prompt."""
        self._enter(line)
        self.expect(SHELL_PROMPT)
        return self.child.before.replace("\r", "")

    def query(self, line):
        """Runs a query of Transom's shell with --json, and returns the value."""
        self._enter(f"{line} --json")
        # A line of a guest, which starts with "[NAME] ", may come first.
        answer = self.expect(r'(?m)^(\{.*\}|\[\]|\[[{"].*\])\r*\n')
        self.expect(SHELL_PROMPT)
        return json.loads(answer[1])

    def attach(self, name):
        self._enter(f"attach {name}")

    def wait(self):
        """Waits for the launcher to end. Returns its status, or minus the signal that killed it."""
        if self.child.expect([pexpect.EOF, pexpect.TIMEOUT]) != 0:
            self._fail("its end")
        self.child.wait()
        return -self.child.signalstatus if self.child.signalstatus else self.child.exitstatus

    def power_off(self):
        """Ends the run from Transom's shell, and returns the status."""
        self.send_line("poweroff")
        return self.wait()
