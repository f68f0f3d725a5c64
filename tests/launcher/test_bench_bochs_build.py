"""When Bochs is built, and what stands in for it. The download and the compiler are mocked."""

import hashlib

import pytest

from launcher import bochs_build
from launcher.bochs_build import Bochs, BochsError, ensure_bochs

SOURCE = b"the pinned source"


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """The binaries that have been built, from a mirror that offers SOURCE."""
    made = []

    def build(_source, binary):
        binary.parent.mkdir()
        binary.touch()
        made.append(binary)

    def download(folder):
        (folder / "bochs_3.0.orig.tar.xz").write_bytes(SOURCE)

    (tmp_path / "patch").write_text("first")
    monkeypatch.setattr(bochs_build, "PATCH", tmp_path / "patch")
    monkeypatch.setattr(bochs_build, "_SOURCE_SHA256", hashlib.sha256(SOURCE).hexdigest())
    monkeypatch.setattr(bochs_build, "_download", download)
    monkeypatch.setattr(bochs_build, "_build", build)
    monkeypatch.setenv("PATH", str(tmp_path))
    return made


def test_bochs_is_built_once_for_each_patch(builds, tmp_path):
    first, again = ensure_bochs(tmp_path, print), ensure_bochs(tmp_path, print)
    bochs_build.PATCH.write_text("second")
    second = ensure_bochs(tmp_path, print)
    assert first == again == Bochs(builds[0], patched=True)
    assert builds == [first.binary, second.binary]


def test_another_source_is_not_built_and_the_package_stands_in(builds, monkeypatch, tmp_path):
    monkeypatch.setattr(bochs_build, "_SOURCE_SHA256", "0" * 64)
    (tmp_path / "bochs-bin").touch(mode=0o755)
    said = []
    assert ensure_bochs(tmp_path, said.append) == Bochs(tmp_path / "bochs-bin", patched=False)
    assert "SHA-256" in said[-1] and "Using the packaged Bochs" in said[-1]
    assert not builds


@pytest.mark.usefixtures("builds")
def test_without_source_or_package_the_error_names_the_cure(monkeypatch, tmp_path):
    monkeypatch.setattr(bochs_build, "_SOURCE_SHA256", "0" * 64)
    with pytest.raises(BochsError, match="apt-get install bochs"):
        ensure_bochs(tmp_path, print)
