"""A cleaned copy keeps its metadata, and whatever it cannot keep is named."""

import struct
from fractions import Fraction
from functools import partial

import av
import mutagen
import pytest
import soundfile
from mutagen import apev2, flac, id3, mp4

import bgmsep
from bgmsep.media import read
from tests.helpers import add_cover, halve, make_media, packets, real_music

RATE = 48000
MUSIC = real_music(RATE, 2, 1)
clean = partial(bgmsep.clean_file, method=halve, prior=False, device="cpu")
make = partial(make_media, rate=RATE)
PHONE = {"com.apple.quicktime.make": "Apple", "com.apple.quicktime.location.ISO6709": "+10.0000+010.0000/"}
FRAMES = [
    id3.TPE1(encoding=3, text=["One", "Two"]),
    id3.POPM(email="me", rating=196, count=3),
    id3.SYLT(encoding=3, lang="eng", format=2, type=1, text=[("la", 100), ("laa", 600)]),
    id3.APIC(encoding=3, mime="image/png", type=4, desc="back", data=b"not decodable"),
]


def box(name, content):
    return struct.pack(">I4s", 8 + len(content), name) + content


def chunk(name, content):
    return struct.pack("<4sI", name, len(content)) + content + bytes(len(content) % 2)


def grow(path, parents, content):
    """Add `content` to the end of the first of these nested boxes. The file's index comes last, so nothing moves."""
    data = bytearray(path.read_bytes())
    start = data.rindex(b"moov") - 4
    for name in parents:
        start = data.index(name, start) - 4
        size = int.from_bytes(data[start : start + 4])
        data[start : start + 4] = (size + len(content)).to_bytes(4)
    data[start + size : start + size] = content
    path.write_bytes(data)


@pytest.mark.parametrize("extension", ["mov", "mp4"])
def test_a_phone_keeps_its_tags(tmp_path, extension):
    tags = PHONE | {"creation_time": "2024-01-01T10:00:00.000000Z"}
    source = make(tmp_path / f"a.{extension}", MUSIC, video_s=1, tags=tags, options={"movflags": "use_metadata_tags"})
    cleaned = clean(source)
    with av.open(source) as before, av.open(cleaned.output) as after:
        # The date is in the header and in a tag, and FFmpeg reports both.
        as_read = {name: before.metadata[name] for name in ("major_brand", "creation_time")}
        assert after.metadata.items() >= (PHONE | as_read).items()
        assert {stream.metadata["creation_time"] for stream in after.streams} == {tags["creation_time"]}
    with av.open(clean(source, tmp_path / "b.mkv").output) as converted:
        assert converted.metadata["creation_time"] == tags["creation_time"]
    assert cleaned.findings.notes == ()


def test_an_m4a_keeps_free_form_tags_and_covers_but_not_the_old_gapless_record(tmp_path):
    tagged = mp4.MP4(source := make(tmp_path / "a.m4a", MUSIC))
    kept = {"----:com.apple.iTunes:MusicBrainz Track Id": [b"abc"], "©ART": ["One", "Two"], "covr": [b"one", b"two"]}
    tagged.update(kept | {"----:com.apple.iTunes:iTunSMPB": [b" 00000000 00000840 000001CA 000000000000B176"]})
    tagged.save()
    cleaned = clean(source)
    after = dict(mp4.MP4(cleaned.output))
    assert {key: after[key] for key in after if key != "©too"} == kept
    assert cleaned.findings.notes == ()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.wav", "pcm_s16le"), ("a.aiff", "pcm_s16be"), ("a.aac", "aac")]
)
def test_id3_ratings_timed_lyrics_and_pictures_are_kept(tmp_path, name, codec):
    source = make(tmp_path / name, MUSIC, codec=codec)

    def tags_of(path):
        return mutagen.File(path).tags if "pcm" in codec else id3.ID3(path)

    if "pcm" in codec:
        (tagged := mutagen.File(source)).add_tags()
        tags = tagged.tags
    else:
        tags = id3.ID3()
    for frame in FRAMES:
        tags.add(frame)
    tags.save(source)
    cleaned = clean(source)
    assert dict(tags_of(cleaned.output)) == dict(tags_of(source)) != {}
    assert cleaned.findings.notes == ()


def test_an_mp3_keeps_its_trailing_tags_and_a_conversion_names_what_it_loses(tmp_path):
    source, tags, ape = make(tmp_path / "a.mp3", MUSIC, codec="mp3"), id3.ID3(), apev2.APEv2()
    ape["Mood"] = "calm"
    ape.save(source)
    for frame in FRAMES[:3]:
        tags.add(frame)
    tags.save(source, v1=id3.ID3v1SaveOptions.CREATE)
    output = clean(source).output
    assert (apev2.APEv2(output)["Mood"], output.read_bytes()[-128:]) == ("calm", source.read_bytes()[-128:])
    assert "left out the metadata POPM, SYLT" in str(clean(source, format="flac").findings)


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.ogg", "vorbis"), ("a.opus", "opus")])
def test_repeated_vorbis_comments_stay_apart(tmp_path, name, codec):
    tagged = mutagen.File(source := make(tmp_path / name, MUSIC, codec=codec))
    tagged["ARTIST"], tagged["MY_OWN"] = ["One", "Two"], ["x"]
    if codec == "flac":
        (picture := flac.Picture()).data, picture.mime = b"image", "image/png"
        tagged.add_picture(picture)
    tagged.save()
    after = mutagen.File(clean(source).output)
    assert list(after.tags) == list(tagged.tags)
    assert getattr(after, "pictures", None) == getattr(tagged, "pictures", None)
    with av.open(clean(source, format="mp3").output) as converted:
        assert converted.metadata["artist"] == "One;Two"


@pytest.mark.parametrize("name", ["a.aiff", "a.flac", "a.m4a"])
@pytest.mark.parametrize("format", [None, "mp3", "mka"])
def test_a_cover_stays_a_cover(tmp_path, name, format):
    source = make(tmp_path / "a.flac", MUSIC, codec="flac", prepare=add_cover)
    if name == "a.m4a":
        source = make(tmp_path / name, MUSIC, prepare=add_cover, format="mp4")
    elif name == "a.aiff":
        (image,), source = packets(source, video=0), make(tmp_path / name, MUSIC, codec="pcm_s16be")
        (tagged := mutagen.File(source))["APIC"] = id3.APIC(mime="image/jpeg", type=3, data=image)
        tagged.save()
    output = clean(source, format=format).output
    assert packets(output, video=0) == packets(source, video=0) != []
    with av.open(output) as after:
        assert after.streams.video[0].disposition & av.stream.Disposition.attached_pic
    assert "left out the cover art" in str(clean(source, format="wav").findings)


@pytest.mark.parametrize("format", ["WAV", "RF64"])
def test_a_broadcast_wav_keeps_every_chunk_in_its_place(tmp_path, format):
    soundfile.write(source := tmp_path / "a.wav", MUSIC.T, RATE, "PCM_24", format=format)
    header = chunk(b"bext", bytes(338) + (172_800_000).to_bytes(8, "little") + bytes(256)) + chunk(b"iXML", b"<odd/> ")
    trailer = chunk(b"cue ", struct.pack("<III4sIII", 1, 1, 9, b"data", 0, 0, 9)) + chunk(b"smpl", bytes(range(60)))
    front, audio = source.read_bytes().split(b"data", 1)
    content = front + header + b"data" + audio + trailer
    source.write_bytes(content if format == "RF64" else chunk(b"RIFF", content[8:]))
    cleaned = clean(source)
    written = cleaned.output.read_bytes()
    assert 0 < written.index(header) < written.index(b"data")
    assert written.endswith(trailer)
    assert int.from_bytes(written[4:8], "little") == len(written) - 8
    assert bgmsep.sdr(soundfile.read(cleaned.output)[0].T, MUSIC / 2) > 100
    with av.open(cleaned.output) as after:
        assert (after.metadata["time_reference"], cleaned.findings.notes) == ("172800000", ())
    assert "the metadata bext, iXML, cue, smpl" in str(clean(source, format="flac").findings)


@pytest.mark.parametrize("extension", ["mp4", "mov"])
@pytest.mark.parametrize(
    ("record", "kind"),
    [(box(b"dvcC", b"\1\0\x12\x25\x20" + bytes(19)), "dovi_conf"), (box(b"st3d", b"\0\0\0\0\2"), "stereo_3d")],
)
def test_dolby_vision_and_3d_records_are_kept(tmp_path, extension, record, kind):
    source = make(tmp_path / f"a.{extension}", MUSIC, video_s=1)
    grow(source, [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"], record)
    with av.open(source) as before, av.open(clean(source).output) as after:
        assert (
            after.streams[0].codec_context.coded_side_data[kind]
            == before.streams[0].codec_context.coded_side_data[kind]
        )
        assert after.metadata["major_brand"] == before.metadata["major_brand"]
    assert " record" in str(clean(source, format="flv").findings)


def test_an_unknown_data_track_is_named_and_leaves_the_file_valid(tmp_path):
    source = make(tmp_path / "a.mov", MUSIC, MUSIC, video_s=1)
    head, _, rest = source.read_bytes().rpartition(b"soun")
    source.write_bytes(head + b"meta" + rest.replace(b"mp4a", b"mebx"))
    cleaned = clean(source)
    assert cleaned.findings.notes == ("left out stream 2 (data, unknown)",)
    with av.open(cleaned.output) as after:
        assert [stream.type for stream in after.streams] == ["video", "audio"]
    assert read(cleaned.output)[0].shape == MUSIC.shape


def test_an_action_cameras_telemetry_stays_in_the_users_own_copy(tmp_path):
    chapters = [{"id": 1, "start": 0, "end": 1000, "time_base": Fraction(1, 1000), "metadata": {"title": "One"}}]
    source = make(tmp_path / "a.mp4", MUSIC, MUSIC, video_s=1, prepare=lambda file: file.set_chapters(chapters))
    head, _, rest = source.read_bytes().rpartition(b"soun")
    source.write_bytes(head + b"meta" + rest.replace(b"mp4a", b"gpmd"))
    assert packets(clean(source).output, data=0) == packets(source, data=0) != []
    assert "left out stream 2 (data, bin_data)" in str(clean(source, end_s=0.5).findings)


def test_a_conversion_names_the_tags_that_it_cannot_hold(tmp_path):
    source = make(tmp_path / "a.mkv", MUSIC, video_s=1, tags={"title": "Kept", "CAMERA": "Left"})
    assert clean(source, format="mp4").findings.notes == ("left out the tags CAMERA",)


def test_a_transport_stream_keeps_its_service_name(tmp_path):
    source = make(tmp_path / "a.ts", MUSIC, video_s=1, tags={"service_name": "MyTV"})
    with av.open(clean(source).output) as after:
        assert after.programs[0].metadata["service_name"] == "MyTV"
