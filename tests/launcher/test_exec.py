"""The frames of `transom exec`, and the real agent with a pseudo-terminal for its serial line."""

import os
import random
import select
import subprocess
from collections import defaultdict

import pytest

from launcher import build
from launcher.errors import LauncherError
from launcher.execute import INPUT_WINDOW, find_program
from launcher.frames import MAX_PAYLOAD, Decoder, Kind, encode

TIMEOUT = 60
TERMINAL_BUFFER = 4095


def test_frames_survive_any_split_and_messages_in_their_middle():
    rng = random.Random(1)
    sent = [(Kind.HELLO, b"")]
    sent += [(Kind.STDOUT, rng.randbytes(size)) for size in range(MAX_PAYLOAD + 1)]
    line = b"".join(encode(*frame) for frame in sent)
    decoder, received = Decoder(), []
    while line:
        size, message = rng.randint(1, 200), rng.choice([b"", b"[ 1.0] a message\r\n"])
        text, complete = decoder.feed(line[:size] + message)
        assert text == message
        received += complete
        line = line[size:]
    assert received == sent


def test_frames_hold_no_control_character():
    assert all(min(encode(Kind.STDIN, bytes([byte]) * 29)) >= 0x80 for byte in range(256))


def test_text_before_the_agent_starts_need_not_be_ascii():
    text = "µcode ©\n".encode()
    assert Decoder().feed(text + encode(Kind.HELLO)) == (text, [(Kind.HELLO, b"")])


def test_damaged_frame_is_an_error_and_not_output():
    with pytest.raises(LauncherError, match="other than ASCII"):
        Decoder().feed(encode(Kind.HELLO) + "é".encode())


def test_window_of_input_fits_the_terminal_of_the_guest():
    assert INPUT_WINDOW * len(encode(Kind.STDIN, bytes(MAX_PAYLOAD))) <= TERMINAL_BUFFER


def test_programs_of_the_sdk_are_the_guests_own_and_not_an_installed_copy(monkeypatch, tmp_path):
    (tmp_path / "transom-gc").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_program("transom-gc") is None
    assert find_program("/usr/local/bin/transom-gc") is None
    assert find_program(f"{tmp_path}/transom-gc") == tmp_path / "transom-gc"


@pytest.fixture(scope="module")
def agent():
    return build.guest_program("transom-agent")


def converse(agent, command, data=b""):
    """Returns the command's status, output and errors."""
    pieces = [data[at : at + MAX_PAYLOAD] for at in range(0, len(data), MAX_PAYLOAD)] + [b""]
    line, far_end = os.openpty()
    process = subprocess.Popen([agent, *command], stdin=far_end, stdout=far_end)
    decoder, received = Decoder(), defaultdict(bytes)
    try:
        while Kind.EXIT not in received:
            assert select.select([line], [], [], TIMEOUT)[0]
            for kind, payload in decoder.feed(os.read(line, 1 << 16))[1]:
                received[kind] += payload
                if kind in (Kind.HELLO, Kind.TAKEN):
                    os.write(line, encode(Kind.STDIN, pieces.pop(0)))
    finally:
        process.kill()
        process.wait()
        os.close(line)
        os.close(far_end)
    return received[Kind.EXIT][0], received[Kind.STDOUT], received[Kind.STDERR]


def test_agent_carries_every_byte_on_all_three_streams(agent):
    data = bytes(range(256)) + random.Random(2).randbytes(5000)
    assert converse(agent, ["cat"], data) == (0, data, b"")
    assert converse(agent, ["sh", "-c", "cat >&2"], data) == (0, b"", data)


def test_agent_sends_all_that_was_written_before_the_exit(agent):
    assert converse(agent, ["head", "-c", "100000", "/dev/zero"]) == (0, bytes(100000), b"")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 255"], 255),
        (["sh", "-c", "kill -KILL $$"], 128 + 9),
        (["sh", "-c", "kill -PIPE $$"], 128 + 13),
        (["sh", "-c", "kill -TERM 0"], 128 + 15),
        (["/"], 126),
        (["/no/such/program"], 127),
    ],
)
def test_agent_reports_the_status_as_a_shell_would(agent, command, status):
    assert converse(agent, command)[0] == status


def test_agent_does_not_wait_for_what_the_command_left_running(agent):
    assert converse(agent, ["sh", "-c", "yes & exit 3"])[0] == 3


def test_command_may_close_its_input_early(agent):
    command = ["sh", "-c", "head -c 1; exec <&-; head -c 9999 /dev/zero"]
    assert converse(agent, command, b"x" * 9999) == (0, b"x" + bytes(9999), b"")
