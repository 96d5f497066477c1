"""What a user would write without bgmsep: `peer_scripts.py SCRIPT IN [OUT]`, for a file or a folder."""

import os
import sys


class NoTorch:
    """noisereduce would spend seconds importing torch, for nothing."""

    def find_spec(self, name, *_):
        if name == "torch":
            raise ImportError(name)


def read(source):
    if source.endswith(".wav"):
        import soundfile

        audio, rate = soundfile.read(source, dtype="float32")
        return audio.T, rate
    import av
    import numpy as np

    with av.open(source) as container:
        audio = np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)
        return audio, container.streams.audio[0].rate


def reduce_noise(source):
    import noisereduce

    audio, rate = read(source)
    return noisereduce.reduce_noise(audio, rate), rate


def to_wav(source, output):
    import soundfile

    audio, rate = reduce_noise(source)
    soundfile.write(output, audio.T, rate, format="WAV")


def to_video(source, output):
    import av
    import numpy as np

    audio, rate = reduce_noise(source)
    with av.open(source) as old, av.open(output, "w") as new:
        video = new.add_stream_from_template(old.streams.video[0])
        sound = new.add_stream("aac", rate, {"aac_coder": "fast"}, layout="stereo", bit_rate=128_000)
        for packet in old.demux(video=0):
            packet.stream = video
            new.mux([packet] * bool(packet.size))
        for start in range(0, audio.shape[1], rate):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio[:, start : start + rate]), "fltp", "stereo")
            frame.sample_rate, frame.pts = rate, start
            new.mux(sound.encode(frame))
        new.mux(sound.encode(None))


def harmonic_share(source, output):
    """The usual guess at whether there is music: how much of the sound is harmonic."""
    import librosa

    audio, rate = read(source)
    mono = librosa.resample(librosa.to_mono(audio), orig_sr=rate, target_sr=8000)
    harmonic, percussive = librosa.decompose.hpss(abs(librosa.stft(mono, n_fft=512, hop_length=256)), kernel_size=17)
    print(source, harmonic.sum() / (harmonic + percussive).sum())


if __name__ == "__main__":
    sys.meta_path.insert(0, NoTorch())
    script, source, output = globals()[sys.argv[1]], sys.argv[2], sys.argv[-1]
    if os.path.isdir(source):
        import multiprocessing

        os.makedirs(output, exist_ok=True)
        with multiprocessing.Pool() as pool:
            pool.starmap(script, [(f"{source}/{name}", f"{output}/{name}") for name in os.listdir(source)], 4)
    else:
        script(source, output)
