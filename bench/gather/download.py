"""Bring a source's audio into the cache. Each function returns {"kind/group": {path in the source: cached file}}."""

import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.request import urlopen

from bench.gather.manifest import GatherError, Source, slug

AUDIO_SUFFIXES = (".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav")
BUNDLE_SUFFIXES = (".pk3", ".zip")
# Clones made with --filter=blob:limit=4m lack larger files, so the training audio has none.
MAX_BLOB_BYTES = 4 * 2**20
GIT_ENVIRONMENT = {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}

Groups = dict[str, dict[str, Path]]


def from_git(source: Source, cache: Path, clones: Path | None, max_bytes: float = MAX_BLOB_BYTES) -> Groups:
    git_dir = (clones and _find_clone(source, clones)) or _fetch(source, cache)
    blobs = _audio_blobs(git_dir, source.commit, max_bytes)
    groups: Groups = {}
    for group, paths in source.select(blobs).items():
        first_copies = {blobs[path]: path for path in reversed(paths)}
        groups[group] = {
            path: cache / "blobs" / blob[:2] / (blob + PurePosixPath(path).suffix.lower())
            for blob, path in first_copies.items()
        }
    _extract_blobs(git_dir, [file for files in groups.values() for file in files.values() if not file.exists()])
    return groups


def from_debian(source: Source, cache: Path) -> Groups:
    root = cache / "debian" / f"{source.package}_{slug(source.version)}"
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            _run("apt-get", "download", f"{source.package}={source.version}".rstrip("="), cwd=scratch)
            (archive,) = Path(scratch).glob("*.deb")
            unpack_package(archive, Path(scratch, "files"))
            Path(scratch, "files").rename(root)
    return _selected(source, root)


def from_archive(source: Source, url: str, cache: Path, wanted: Callable[[str], object]) -> Groups:
    """Stream a tar file, and keep only the wanted members."""
    root = cache / "archives" / slug(url)
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            (files := Path(scratch, "files")).mkdir()
            try:
                with urlopen(url, timeout=60) as stream, tarfile.open(fileobj=stream, mode="r|*") as members:
                    for member in members:
                        if member.isfile() and wanted(member.name):
                            _save(members.extractfile(member), files, member.name)
            except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
                raise GatherError(f"cannot read {url} ({error}); run the command again") from error
            _selected(source, files)  # so that a download that was cut short is not kept
            files.rename(root)
    return _selected(source, root)


def _selected(source: Source, root: Path) -> Groups:
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if _is_audio(path.name)}
    return {group: {path: files[path] for path in paths} for group, paths in source.select(files).items()}


def unpack_package(archive: Path, root: Path) -> None:
    """Keep a package's copyright file and its audio, including what games hold in zip files."""
    root.mkdir()
    with (
        subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE) as dpkg,
        tarfile.open(fileobj=dpkg.stdout, mode="r|") as members,
    ):
        for member in members:
            if member.isfile() and member.name.lower().endswith((*AUDIO_SUFFIXES, *BUNDLE_SUFFIXES, "/copyright")):
                _save(members.extractfile(member), root, member.name)
        dpkg.stdout.read()  # the padding after the last member
    if dpkg.returncode:
        raise GatherError(f"dpkg-deb could not unpack {archive.name}; run the command again")
    _open_bundles(root)


def _open_bundles(root: Path) -> None:
    for bundle in [path for path in root.rglob("*") if path.suffix.lower() in BUNDLE_SUFFIXES and path.is_file()]:
        if zipfile.is_zipfile(bundle):
            with zipfile.ZipFile(bundle) as members:
                members.extractall(bundle.with_suffix(""), filter(_is_audio, members.namelist()))
        bundle.unlink()


def _save(stream: IO[bytes], root: Path, name: str) -> None:
    target = (root / name).resolve()
    if not target.is_relative_to(root.resolve()):
        raise GatherError(f"a download holds {name}, which lies outside it")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(stream, file)


def _is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def _run(*command: str | Path, cwd: str | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, env=os.environ | GIT_ENVIRONMENT, check=False)
    if done.returncode:
        raise GatherError(f"`{' '.join(map(str, command))}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


def _has_commit(git_dir: Path, commit: str) -> bool:
    try:
        _run("git", "--git-dir", git_dir, "cat-file", "-e", f"{commit}^{{tree}}")
    except GatherError:
        return False
    return True


def _find_clone(source: Source, clones: Path) -> Path | None:
    owner, name = source.name.split("/")
    for folder in (f"{owner}/{name}", f"{owner}+{name}", f"{owner}+{name}/repo", name):
        for git_dir in (clones / folder / ".git", clones / folder, clones / f"{folder}.git"):
            if git_dir.exists() and _has_commit(git_dir, source.commit):
                return git_dir
    return None


def _fetch(source: Source, cache: Path) -> Path:
    git_dir = cache / "git" / slug(source.name)
    # The ref appears only once a fetch is whole.
    ref = f"refs/pinned/{source.commit}"
    if not _has_commit(git_dir, ref):
        _run("git", "init", "--quiet", "--bare", git_dir)
        _run("git", "--git-dir", git_dir, "fetch", "--quiet", "--depth=1", source.repository, f"{source.commit}:{ref}")
    _run("git", "--git-dir", git_dir, "symbolic-ref", "HEAD", ref)  # so that the commit may be given as "HEAD"
    return git_dir


def _audio_blobs(git_dir: Path, commit: str, max_bytes: float) -> dict[str, str]:
    """Map the path of each audio file under the size limit to its blob."""
    # Listing what is present, and not asking for each blob, keeps a partial clone from fetching the rest.
    objects = _run("git", "--git-dir", git_dir, "cat-file", "--batch-all-objects", "--batch-check", "--unordered")
    small = {name for name, _, size in map(str.split, objects.splitlines()) if 0 < int(size) < max_bytes}
    blobs = {}
    for entry in _run("git", "--git-dir", git_dir, "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        details, path = entry.split("\t", 1)
        mode, _, blob = details.split()
        if mode.startswith("100") and blob in small and _is_audio(path):
            blobs[path] = blob
    return blobs


def _extract_blobs(git_dir: Path, targets: list[Path]) -> None:
    """Write each target from the blob that it is named after."""
    command = ["git", "--git-dir", git_dir, "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
        for target in targets:
            git.stdin.write(f"{target.stem}\n".encode())
            git.stdin.flush()
            size = int(git.stdout.readline().split()[2])
            content = git.stdout.read(size + 1)[:-1]
            if len(content) != size:
                raise GatherError(f"{git_dir} holds a damaged copy of {target.stem}; clone it again")
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_suffix(".partial")
            partial.write_bytes(content)
            partial.replace(target)
