"""Collect the openly licensed Debian audio that the shipped music prior trains on.

    python bench/gather_prior_audio.py FOLDER

Needs apt-get and dpkg-deb (Debian 12), and about 12 GB. Nothing is installed: packages are
unpacked under FOLDER/deb, and FOLDER/scores, FOLDER/bands and FOLDER/events link into them.
"""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

AUDIO_SUFFIXES = {".ogg", ".wav", ".flac", ".opus", ".mp3"}

# Package: pattern of the paths to take. Scores are orchestral or ambient; bands play rock, pop or electronic.
SCORES = {
    "0ad-data": "/music/",
    "colobot-common-sounds": "/music/",
    "megaglest-data": "/music/",
    "naev-data": "/music/",
    "unknown-horizons": "/music/",
    "warzone2100-music": "/music/",
    "wesnoth-1.16-music": "/music/(?!silence)",
    "widelands-data": "/music/",
}
BANDS = {
    "asterisk-moh-opsound-wav": "/moh/",
    "drascula-music": "/audio/",
    "extremetuxracer-data": "/music/",
    "freedroidrpg-data": "/music/",
    "fretsonfire-songs-sectoid": "/songs/",
    "lincity-ng-data": "/music/",
    "marsshooter-data": "/music/",
    "planetblupi-music-ogg": "/music/",
    "scratch": "/Music Loops/",
    "sonic-pi-samples": "/loop_(?!3d|drone|industrial)|/guit_",
    "supertux-data": "/music/",
    "xmoto-data": "/Musics/",
}

# Folder name: (package, pattern). Jingles, bells and instruments are left out.
EVENTS = {
    "0ad-animals": ("0ad-data", "/actor/(fauna|mounted)/"),
    "0ad-people": ("0ad-data", "/actor/human/|/voice/"),
    "0ad-outdoors": ("0ad-data", "/ambient/(dayscape|water|weather)/"),
    "0ad-work": ("0ad-data", "/resource/|/attack/|/actor/(gate|ship)/"),
    "colobot-machines": ("colobot-common-sounds", "/sounds/"),
    "fillets-speech": ("fillets-ng-data-cs", "/cs/[^/]*-[mv]-[^/]*[0-2].ogg"),
    "lincity-town": ("lincity-ng-data", "/sounds/(?!Monument|Shanty|Commune|Univ|Resid|Market|Click)"),
    "lugaru-fights": ("lugaru-data", "/Sounds/(?!Music)"),
    "megaglest-outdoors": ("megaglest-data", "/tilesets/(?!hell|.*mudchute_cow)"),  # that cow is in the novel split
    "scratch-animals": ("scratch", "/Sounds/(Animal|Human)/"),
    "scratch-things": ("scratch", "/Sounds/(Effects|Electronic)/"),
    "supertuxkart-vehicles": (
        "supertuxkart-data",
        r"/(airplane|car_|clock|cow|crash|engine|exotic|fireworks|horn|machine|metal|rain|river|sheep|skid"
        r"|steam|thunder|waterfall|Wilhelm)[^/]*$",
    ),
    "wesnoth-creatures": (
        "wesnoth-1.16-data",
        r"/core/sounds/(ambient/(?!wardrums)|.*(-die|-hit|laugh|shriek|growl|canter|groan|hiss|wail))",
    ),
    "widelands-animals": ("widelands-data", "/sound/(animals|farm)/"),
    "widelands-work": ("widelands-data", "/sound/(?!animals|farm|spoken|message|lobby|military|taverns)[^/]*/"),
}


def unpack(package: str, folder: Path) -> Path:
    target = folder / package
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
        (archive,) = folder.glob(f"{package}_*.deb")
        subprocess.run(["dpkg-deb", "--extract", archive, target], check=True)
        archive.unlink()
        for bundle in list(target.rglob("public.zip")):  # 0 A.D. keeps its audio in one
            with zipfile.ZipFile(bundle) as members:
                members.extractall(target, [name for name in members.namelist() if name.startswith("audio/")])
    return target


def link(source: Path, pattern: str, target: Path) -> None:
    paths = sorted(p for p in source.rglob("*") if p.suffix.lower() in AUDIO_SUFFIXES and p.is_file())
    paths = [p for p in paths if re.search(pattern, f"/{p.relative_to(source).as_posix()}")]
    target.mkdir(parents=True)
    for number, path in enumerate(paths):
        (target / f"{number:04d}-{path.name}").symlink_to(path)
    print(f"{target.parent.name}/{target.name}: {len(paths)} files")


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    for style, packages in (("scores", SCORES), ("bands", BANDS)):
        for package, pattern in packages.items():
            link(unpack(package, root / "deb"), pattern, root / style / package)
    for name, (package, pattern) in EVENTS.items():
        link(unpack(package, root / "deb"), pattern, root / "events" / name)
