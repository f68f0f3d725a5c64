"""The counters of the `intel` machine, against the known work of tests/bench/counters.c."""

from functools import cache

import pytest
from harness import transom

from launcher import counters
from launcher.bench import counted
from launcher.machine import MIB, Guest, Host, Machine

LOOP, REPEAT, SLEEP, LOCKSTEP, END, RING3 = range(6)

LOOP_ROUNDS = 100_000
SLEEP_CYCLES = 10_000_000
FURTHER_ITERATIONS = (65536 - 1) + (8192 - 1)  # of two REP instructions
GLUE = 20  # the instructions that call a piece of work and set the markers
REPEAT_LEAD = 4096 + 1024  # how far one CPU's REP may run ahead of the clock

# Bochs runs one CPU and several in different loops.
on_one_and_two_cpus = pytest.mark.parametrize("cpus", [1, 2])


@cache
def samples(cpus):
    machine = Machine(cpus=cpus, memory=64 * MIB)
    guest = Guest("counters", counted.built("counters"))
    return counted.run(machine, Host("none"), guest, b"counters done").samples


@on_one_and_two_cpus
def test_each_instruction_counts_once(cpus):
    loop, one_round_more = counters.between(samples(cpus), LOOP, END)
    assert one_round_more.instructions - loop.instructions == 2
    assert 0 < loop.instructions - 2 * LOOP_ROUNDS < GLUE
    assert (loop.repeats, loop.guest, loop.exits) == (0, 0, {})


@on_one_and_two_cpus
def test_rep_iterations_are_kept_apart(cpus):
    (span,) = counters.between(samples(cpus), REPEAT, END)
    assert span.repeats == FURTHER_ITERATIONS
    assert span.instructions < GLUE


@on_one_and_two_cpus
def test_idle_time_is_kept_apart(cpus):
    (span,) = counters.between(samples(cpus), SLEEP, END)
    assert span.idle == pytest.approx(cpus * SLEEP_CYCLES, abs=REPEAT_LEAD)
    assert span.instructions < 5 * GLUE


def test_a_spinning_cpu_keeps_pace_with_a_working_one():
    (span,) = counters.between(samples(2), LOCKSTEP, END)
    assert span.instructions == pytest.approx(FURTHER_ITERATIONS, abs=REPEAT_LEAD)


def test_user_mode_can_set_a_marker():
    assert samples(1)[-1].tag == RING3


def test_exits_and_memory_meet_their_targets():
    """Instructions and bytes, which repeat exactly. A missed target gives status 1."""
    result = transom("bench", "exits", "--only", "micro", "--only", "memory", timeout=1200)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    assert b"kvm / 5" in result.stdout
