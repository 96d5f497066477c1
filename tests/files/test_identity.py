"""Which file a path means, whether it changed, and who may read what is made from it."""

import os
import stat

import pytest

from bgmsep import MediaError
from bgmsep.support.files import Snapshot, atomic, check_outputs, same_file


@pytest.fixture
def original(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/mix.wav").write_bytes(b"original")
    (tmp_path / "linked").symlink_to("real")
    (tmp_path / "soft.wav").symlink_to("real/mix.wav")
    (tmp_path / "hard.wav").hardlink_to(tmp_path / "real/mix.wav")
    return tmp_path / "real/mix.wav"


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "spelling", ["real/new/../mix.wav", "a/b/../../linked/mix.wav", "soft.wav", "hard.wav", "new/../hard.wav"]
)
def test_an_input_is_known_under_any_spelling(original, tmp_path, spelling, overwrite):
    with pytest.raises(MediaError, match="also an input"):
        check_outputs([tmp_path / spelling], [original], overwrite=overwrite)
    with pytest.raises(MediaError, match="exists"):
        check_outputs([tmp_path / spelling], overwrite=False)


def test_files_yet_to_be_written_are_told_apart(original, tmp_path):
    assert same_file(tmp_path / "real/new/a.wav", tmp_path / "linked/other/../new/a.wav")
    assert not same_file(tmp_path / "real/new/a.wav", tmp_path / "real/old/a.wav")


def test_a_replacement_of_the_same_size_and_date_is_noticed(original, tmp_path):
    snapshot, before = Snapshot.of(original), original.stat()
    snapshot.check()
    (tmp_path / "other").write_bytes(b"replaced")
    os.utime(tmp_path / "other", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "other").replace(original)
    with pytest.raises(MediaError, match="changed while"):
        snapshot.check()


@pytest.mark.parametrize(
    ("modes", "expected"),
    [([0o600], 0o600), ([0o640], 0o640), ([0o777], 0o644), ([0o444], 0o644), ([0o644, 0o600], 0o600)],
)
@pytest.mark.usefixtures("usual_umask")
def test_a_draft_is_never_more_open_than_its_sources(tmp_path, modes, expected):
    sources = [tmp_path / f"{mode:o}" for mode in modes]
    for source, mode in zip(sources, modes, strict=True):
        source.touch()
        source.chmod(mode)
    with atomic(tmp_path / "out", like=sources) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == expected
        draft.write_bytes(b"secret")
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == expected
