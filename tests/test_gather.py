"""The training audio's gatherer, on a repository, a package and a corpus made here."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from bench.gather import download, manifest
from bench.gather.__main__ import main
from bench.gather.folder import credits_table

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

FILES = {
    "sfx/door.wav": b"door",
    "sfx/copy of door.wav": b"door",
    "sfx/café bell.OGG": b"bell",
    "sfx/jingle.wav": b"jingle",
    "sfx/notes.txt": b"notes",
    "sfx/long.wav": bytes(download.MAX_BLOB_BYTES),
    **{f"talk/{language}/{take}.mp3": f"{language}{take}".encode() for language in ("cy", "eu") for take in range(3)},
}
SOURCE = """
[[source]]
title = "Tiny sounds"
authors = "A. Maker"
licence = "CC0"
repository = "{repository}"
commit = "{commit}"
exclude = 'jingle'
files_per_group = 3
events.things = '^/sfx/'
speech.talk = '^/talk/(?P<group>[^/]+)/'
"""


def git(folder: Path, *arguments: str | Path) -> str:
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *settings, *arguments], text=True).strip()


def write(root: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def gathered(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.glob("[a-z]*/*/*")}


def contents(folder: Path, group: str) -> list[bytes]:
    return sorted(path.read_bytes() for path in (folder / group).iterdir())


def edit(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def origin(tmp_path: Path) -> Path:
    """A repository whose head has moved on from the commit that sources.toml, beside it, pins."""
    root = tmp_path / "maker" / "tiny"
    write(root, FILES)
    git(root, "init", "--quiet")
    git(root, "add", ".")
    git(root, "commit", "--quiet", "--message=Pinned")
    source = SOURCE.format(repository=root.as_uri(), commit=git(root, "rev-parse", "HEAD"))
    (tmp_path / "sources.toml").write_text(source)
    write(root, {"sfx/door.wav": b"a later door"})
    git(root, "commit", "--quiet", "--all", "--message=Later")
    return root


def run(folder: Path, *options: str | Path) -> Path:
    main([str(folder), "--manifest", str(folder.parent / "sources.toml"), *map(str, options)])
    return folder


def test_fetches_the_pinned_commit_and_credits_it(origin: Path, tmp_path: Path) -> None:
    folder = run(tmp_path / "data")
    assert contents(folder, "events/things") == [b"bell", b"door"]
    assert contents(folder, "speech/talk-eu") == [b"eu0", b"eu1", b"eu2"]
    assert {Path(name).suffix for name in gathered(folder)} == {".mp3", ".ogg", ".wav"}
    page = (folder / "CREDITS.md").read_text()
    assert f"{git(origin, 'rev-parse', 'HEAD~')}) | events, speech | A. Maker | CC0 |" in page


@pytest.mark.parametrize(
    ("place", "options"),
    [
        ("maker/tiny", []),
        ("tiny.git", ["--bare"]),
        ("maker+tiny/repo", ["--no-checkout", "--filter=blob:limit=4m"]),
    ],
)
def test_clones_give_the_same_files(origin: Path, tmp_path: Path, place: str, options: list[str]) -> None:
    fetched = gathered(run(tmp_path / "fetched"))
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", *options, origin.as_uri(), tmp_path / "clones" / place)
    shutil.rmtree(origin)
    assert gathered(run(tmp_path / "cloned", "--clones", tmp_path / "clones")) == fetched


def test_a_rerun_follows_the_manifest_without_the_remote(origin: Path, tmp_path: Path) -> None:
    before = gathered(run(tmp_path / "data"))
    shutil.rmtree(origin)
    folder = (tmp_path / "data").rename(tmp_path / "moved")
    assert gathered(run(folder)) == before
    edit(tmp_path / "sources.toml", "files_per_group = 3", "files_per_group = 2")
    edit(tmp_path / "sources.toml", "'jingle'", "'jingle|/eu/'")
    assert gathered(run(folder)).items() < before.items()
    assert len(contents(folder, "speech/talk-cy")) == 2
    assert not (folder / "speech/talk-eu").exists()


@pytest.mark.usefixtures("origin")
def test_takes_only_the_corpus_training_split(tmp_path: Path) -> None:
    rows = [
        "dog.ogg,events,train,dog-bark,0,Kept,CC0,here",
        "talk.ogg,events,train,speech,0,Kept,CC0,here",
        "tune.ogg,music,train,,0,Kept,CC0,here",
        "song.ogg,music,train,,1,Kept,CC0,here",
        "test.ogg,events,test,dog-bark,0,Held out,CC0,here",
        "validation.ogg,music,validation,,0,Held out,CC0,here",
        "video.mp4,videos,train,archery,0,Held out,CC0,here",
    ]
    files = {row.split(",")[0]: row.split(".")[0].encode() for row in rows}
    files["manifest.csv"] = "\n".join(["path,kind,split,label,sung,credit,licence,source", *rows]).encode()
    write(tmp_path / "corpus", files)
    folder = run(tmp_path / "data", "--corpus", tmp_path / "corpus")
    assert {str(Path(name).parent): content for name, content in gathered(folder).items() if "corpus" in name} == {
        "events/corpus-dog-bark": b"dog",
        "speech/corpus-speech": b"talk",
        "music/corpus-kept": b"tune",
        "songs/corpus-kept": b"song",
    }
    page = (folder / "CREDITS.md").read_text()
    assert "| here | Kept | CC0 |" in page
    assert "Held out" not in page


@pytest.mark.usefixtures("origin")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("^/sfx/", "^/absent/", "no files for events.things"),
        ("maker/tiny", "maker/absent", "fetch.*failed"),
        ('commit = "', 'commit = "main~', "not pinned"),
    ],
)
def test_a_wrong_manifest_stops_the_run(tmp_path: Path, old: str, new: str, message: str) -> None:
    edit(tmp_path / "sources.toml", old, new)
    with pytest.raises(SystemExit, match=message):
        run(tmp_path / "data")


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg-deb")
def test_unpacks_only_a_package_s_audio(tmp_path: Path) -> None:
    control = b"Package: game\nVersion: 1\nArchitecture: all\nMaintainer: Test\nDescription: A game\n"
    write(tmp_path / "game", {"DEBIAN/control": control, "usr/theme.ogg": b"theme", "usr/map.png": b"map"})
    (tmp_path / "game/DEBIAN").chmod(0o755)
    with zipfile.ZipFile(tmp_path / "game/usr/data.pk3", "w") as bundle:
        bundle.writestr("sound/step.wav", "step")
        bundle.writestr("wall.png", "wall")
    subprocess.run(["dpkg-deb", "--build", tmp_path / "game"], check=True, capture_output=True)
    download.unpack_package(tmp_path / "game.deb", tmp_path / "files")
    assert sorted(path.name for path in (tmp_path / "files").rglob("*.*")) == ["step.wav", "theme.ogg"]


def test_the_docs_credit_every_source_and_all_licences_are_free() -> None:
    sources = manifest.load()
    assert credits_table(sources) in (Path(__file__).parents[1] / "docs/training-data.md").read_text(encoding="utf-8")
    assert not [source.title for source in sources if re.search(r"\bN[CD]\b", source.licence)]
