"""What a user would write with noisereduce: `peer_scripts.py IN OUT`, for one WAV or a folder of MP4 files."""

import os
import sys

import noisereduce
import soundfile


def clean_wav(source, output):
    audio, rate = soundfile.read(source, dtype="float32")
    soundfile.write(output, noisereduce.reduce_noise(audio.T, rate).T, rate)


def clean_video(source, output):
    import av
    import numpy as np

    with av.open(source) as container:
        audio = np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)
        rate = container.streams.audio[0].rate
    soundfile.write(output, noisereduce.reduce_noise(audio, rate).T, rate)


if __name__ == "__main__":
    source, output = sys.argv[1:]
    if os.path.isdir(source):
        import multiprocessing

        os.mkdir(output)
        with multiprocessing.Pool(2) as pool:
            pool.starmap(clean_video, [(f"{source}/{name}", f"{output}/{name}.wav") for name in os.listdir(source)], 4)
    else:
        clean_wav(source, output)
