"""The frames that `transom exec` and tools/guest/agent.c exchange over the serial line.

A frame is its kind, the size of its payload, and the payload in groups: one byte with the top bits
of up to seven bytes, then those bytes. Every byte of a frame has its top bit set. So the kernels'
messages, which are ASCII, can be told from it even when they land in its middle, and it never
holds the Ctrl-] that would open Transom's shell.
"""

from enum import IntEnum

from launcher.errors import LauncherError

MARK = 0x80
GROUP = 7
MAX_PAYLOAD = 126
HEADER_SIZE = 2

TEXT_BYTES = bytes(range(MARK))
FRAME_BYTES = bytes(range(MARK, 256))


class Kind(IntEnum):
    STDIN = 0  # empty at the end of the input
    STDOUT = 1
    STDERR = 2
    TAKEN = 3  # the command has been given one STDIN frame
    EXIT = 4
    HELLO = 0x7F  # with its mark, a byte that no UTF-8 text holds


def encode(kind: Kind, payload: bytes = b"") -> bytes:
    frame = [kind, len(payload)]
    for start in range(0, len(payload), GROUP):
        group = payload[start : start + GROUP]
        frame += [sum(byte >> GROUP << place for place, byte in enumerate(group)), *group]
    return bytes(MARK | byte for byte in frame)


def _unpack(body: bytes) -> bytes:
    return bytes(
        byte & ~MARK | (body[start] >> place & 1) << GROUP
        for start in range(0, len(body), GROUP + 1)
        for place, byte in enumerate(body[start + 1 : start + 1 + GROUP])
    )


class Decoder:
    def __init__(self) -> None:
        self._started = False
        self._pending = b""

    def feed(self, data: bytes) -> tuple[bytes, list[tuple[Kind, bytes]]]:
        """Returns the text in `data`, and the frames that `data` completes."""
        boot_text = b""
        if not self._started:
            boot_text, hello, rest = data.partition(bytes([MARK | Kind.HELLO]))
            self._started, data = bool(hello), hello + rest
        self._pending += data.translate(None, TEXT_BYTES)
        return boot_text + data.translate(None, FRAME_BYTES), list(iter(self._take_frame, None))

    def _take_frame(self) -> tuple[Kind, bytes] | None:
        if len(self._pending) < HEADER_SIZE:
            return None
        kind, size = (byte & ~MARK for byte in self._pending[:HEADER_SIZE])
        if kind not in tuple(Kind) or size > MAX_PAYLOAD:
            raise LauncherError("something in the guest wrote other than ASCII to its console")
        end = HEADER_SIZE + size + (size + GROUP - 1) // GROUP
        if len(self._pending) < end:
            return None
        body, self._pending = self._pending[HEADER_SIZE:end], self._pending[end:]
        return Kind(kind), _unpack(body)
