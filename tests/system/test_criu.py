"""Debian's CRIU under transom-criu, in the default VM. It dumps programs/criu_workload.c."""

import itertools

import pytest
from harness import Session, built_program

# Between them: PML and write-protection, both kernels, and one CPU and several.
OPTIONS = {"intel": ("--kernel", "6.1", "--cpus", 1), "amd": ("--kernel", "6.12", "--cpus", 2)}

PAGE = 4096
# Of criu_workload.c.
PRIVATE_FILLED = 1536
SHARED_FILLED = 768
STORES = 64
# A step changes at most 100 pages. The rest is for the stack, the C library and the vDSO.
SMALL = range(STORES // 2, 160)

SOCKETS = "/run/transom-criu"
TRACKERS = "/sys/module/transom/parameters/trackers"

numbers = itertools.count(1)

# For what does not depend on how the hypervisor logs. CRIU is slow on `intel`.
on_amd_only = pytest.mark.parametrize("machine", ["amd"], indirect=True)


@pytest.fixture(scope="module", params=["amd", "intel"])
def machine(request):
    """In this order, the tests for `amd` only share the others' boot."""
    return request.param


@pytest.fixture(scope="module")
def guest(machine):
    workload, withhold = built_program("criu_workload"), built_program("criu_withhold")
    files = ("--file", workload, "--file", withhold)
    with Session("--on", machine, "--criu", *files, *OPTIONS[machine]) as session:
        session.wait_for_linux()
        session.linux(f"cp {workload} /bin; cp {withhold} /lib/withhold.so")
        yield session


def wait_until(guest, condition):
    guest.linux(f"until {condition}; do usleep 20000; done")


class Process:
    """One criu_workload, and the seeds that say what its private memory must hold."""

    def __init__(self, guest, name, pid, seeds=()):
        self.guest, self.name, self.pid, self.seeds = guest, name, pid, list(seeds)

    def order(self, *words):
        line = " ".join(map(str, words))
        return int(self.guest.linux(f"echo {line} > {self.name}.order; cat {self.name}.answer"))

    def fill(self):
        self.seeds = [next(numbers)]
        self.order("fill private", *self.seeds)

    def step(self):
        """Returns the page faults that the stores took."""
        self.seeds.append(next(numbers))
        return self.order("step private", self.seeds[-1])

    def wrong_pages(self):
        return self.order("verify private", *self.seeds)

    def fork(self, name):
        return Process(self.guest, name, self.order("fork", name), self.seeds)


class Tree:
    """A filled process and its children, and their images, in a folder of their own."""

    def __init__(self, guest):
        self.guest = guest
        self.environment = ""
        self.said = ""
        folder = f"/tmp/tree{next(numbers)}"
        pid = guest.linux(f"mkdir {folder} && cd {folder} && criu_workload root")
        self.root = Process(guest, "root", int(pid))
        self.members = [self.root]
        self.root.fill()

    def criu(self, verb, images, parent=None, options="", status=0):
        if parent:
            options += f" --prev-images-dir ../{parent}"
        command = f"transom-criu {verb} -t {self.root.pid} -D {images} {options}"
        self.said = self.guest.linux(f"mkdir {images}; {self.environment} {command}", status)

    def pages(self, images):
        sizes = self.guest.linux(f"stat -c %s {images}/pages-*.img").split()
        return sum(map(int, sizes)) // PAGE

    def pre_dump(self, images, parent=None, options=""):
        """Returns the number of pages in the images, as does `dump`."""
        self.criu("pre-dump", images, parent, options)
        return self.pages(images)

    def dump(self, images, parent):
        self.criu("dump", images, parent, "--track-mem")
        return self.pages(images)

    def wait_until_gone(self):
        for member in self.members:
            wait_until(self.guest, f"[ ! -e /proc/{member.pid} ]")

    def restore(self, images):
        self.wait_until_gone()
        self.guest.linux(f"transom-criu restore --restore-detached -D {images}")

    def methods(self, images):
        return self.guest.linux(f"cut -d ' ' -f 4 {images}/transom-marks").split()

    def end(self):
        self.guest.linux(f"kill -KILL {' '.join(str(member.pid) for member in self.members)}")
        self.wait_until_gone()
        self.guest.linux("rm -r $PWD; cd /")


def wait_until_no_keeper_is_left(guest):
    wait_until(guest, "! pidof criu-keeper > /dev/null")
    assert guest.linux(f"cat {TRACKERS}; ls {SOCKETS}").split() == ["0"]


@pytest.fixture
def tree(guest):
    """Each test also shows that the keepers end with their processes, and leave nothing behind."""
    tree = Tree(guest)
    yield tree
    tree.end()
    wait_until_no_keeper_is_left(guest)


def test_process_restored_from_three_increments_has_the_right_memory(tree):
    assert tree.pre_dump("0") > PRIVATE_FILLED
    for parent, images in itertools.pairwise("0123"):
        dump = tree.dump if images == "3" else tree.pre_dump
        assert tree.root.step() < STORES // 8, "soft-dirty would take a fault for each page"
        assert dump(images, parent) in SMALL
        assert "transom-criu" not in tree.said
        assert tree.methods(images) == ["transom"]
    tree.restore("3")
    assert tree.root.wrong_pages() == 0


def test_memory_is_wrong_when_pages_are_withheld(tree):
    tree.environment = "LD_PRELOAD=/lib/withhold.so"
    tree.pre_dump("0")
    tree.root.step()
    tree.dump("1", "0")
    tree.restore("1")
    assert tree.root.wrong_pages() > 0


@on_amd_only
def test_tree_may_fork_exec_and_share_memory_between_dumps(tree):
    tree.root.order("fill shared 1")
    old = tree.root.fork("old")
    tree.members.append(old)
    tree.pre_dump("0", options="--pre-dump-mode read")

    young = old.fork("young")
    tree.members.append(young)
    old.order("exec")
    old.fill()
    tree.root.order("step shared 2")
    tree.pre_dump("1", "0", "--pre-dump-mode read")
    assert f"all memory of process {old.pid}: since the parent image, it has run" in tree.said

    for member in tree.members:
        member.step()
    young.order("step shared 3")
    # CRIU leaves shared memory to the last dump, and takes it whole.
    assert (tree.dump("2", "1") - SHARED_FILLED) // len(tree.members) in SMALL
    tree.restore("2")
    assert [member.wrong_pages() for member in tree.members] == [0, 0, 0]
    assert [member.order("verify shared 1 2 3") for member in (tree.root, young)] == [0, 0]


@on_amd_only
def test_dump_that_fails_after_its_reset_loses_nothing(tree):
    script = "'#!/bin/sh' '[ $CRTOOLS_SCRIPT_ACTION != post-dump ]'"
    tree.guest.linux(f"printf '%s\\n' {script} > fail; chmod +x fail")
    tree.pre_dump("0")
    tree.root.step()
    tree.criu("dump", "failed", "0", "--track-mem --action-script $PWD/fail", status=255)
    assert tree.pages("failed") in SMALL
    tree.guest.linux("[ ! -e failed/transom-marks ]")
    tree.root.step()
    assert tree.dump("1", "0") < 2 * SMALL.stop
    tree.restore("1")
    assert tree.root.wrong_pages() == 0


@on_amd_only
def test_dump_is_whole_after_the_keeper_has_died_and_the_next_is_small(tree):
    tree.pre_dump("0")
    tree.root.step()
    tree.guest.linux("kill -KILL $(pidof criu-keeper)")
    assert tree.pre_dump("1", "0") > PRIVATE_FILLED - SMALL.stop
    assert "its keeper has ended" in tree.said
    tree.root.step()
    assert tree.dump("2", "1") in SMALL
    tree.restore("2")
    assert tree.root.wrong_pages() == 0


@on_amd_only
def test_later_process_with_the_same_pid_is_tracked_afresh(tree):
    tree.pre_dump("0")
    tree.dump("1", "0")
    tree.restore("1")
    tree.root.step()
    assert tree.pre_dump("2", "1") > PRIVATE_FILLED - SMALL.stop
    tree.root.step()
    assert tree.dump("3", "2") in SMALL
    tree.restore("3")
    assert tree.root.wrong_pages() == 0


@on_amd_only
def test_soft_dirty_can_stand_in_for_the_log(tree):
    tree.environment = "TRANSOM_TRACK_METHOD=soft-dirty"
    tree.pre_dump("0")
    assert "tracking with soft-dirty" in tree.said
    assert tree.root.step() > STORES // 2
    tree.dump("1", "0")
    tree.restore("1")
    assert tree.root.wrong_pages() == 0


@on_amd_only
def test_dump_without_tracking_leaves_no_keeper(tree):
    tree.criu("dump", "0", options="--leave-running")
    wait_until_no_keeper_is_left(tree.guest)


@on_amd_only
def test_dump_is_whole_and_says_why_if_the_process_cannot_be_tracked(tree):
    tree.environment = "TRANSOM_TRACK_METHOD=guesswork"
    tree.pre_dump("0")
    assert f"all memory of process {tree.root.pid}: cannot track it: " in tree.said
    assert "guesswork" in tree.said

    tree.environment = ""
    tree.guest.linux(f"chmod 755 {SOCKETS}")
    try:
        assert tree.pre_dump("1", "0") > PRIVATE_FILLED
    finally:
        tree.guest.linux(f"chmod 700 {SOCKETS}")
    assert f"{SOCKETS}: Operation not permitted" in tree.said


@on_amd_only
def test_says_how_to_get_criu_if_it_is_missing(guest):
    hidden = "mv /usr/sbin/criu /criu; transom-criu check; echo $?; mv /criu /usr/sbin"
    message, status = guest.linux(hidden).splitlines()
    assert "Add --criu to './transom run'" in message
    assert status == "127"
