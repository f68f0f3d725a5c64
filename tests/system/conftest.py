"""Fixtures of the system tests. harness.py has the session and the files for guests."""

import harness
import pytest


@pytest.fixture(scope="module", params=["intel", "amd"])
def machine(request):
    """The value for --on. A module-scoped fixture that uses it boots once on each machine."""
    return request.param


@pytest.fixture(scope="session")
def guest_kernel():
    """A function from the name of a kernel of tests/guests to its file, freshly built."""
    return harness.built_guest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps a module's tests for one machine in one worker, so that they can share a boot."""
    for item in items:
        machine = item.callspec.params.get("machine", "") if hasattr(item, "callspec") else ""
        item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{machine}"))
