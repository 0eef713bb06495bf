import numpy as np
import pytest
import soundfile

from auricle import InputError
from auricle.datasets.corpus import Corpus, detect_activity


def write_tones(directory, *names, rate=16000, level=0.5):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(
            directory / name, np.outer(level * np.sin(2 * np.pi * 440 * np.arange(rate) / rate), [1, 1]), rate
        )


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        (
            [
                "dev-clean/19/1/19-1-0000.flac",
                "dev-clean/19/2/19-2-0000.flac",
                "dev-clean/26/1/26-1-0000.flac",
            ],
            [2, 1],
        ),
        (["all/ann/a.wav", "all/ann/more/b.WAV", "all/bob/a.wav"], [2, 1]),
        (["a.wav", "b.flac", "._a.wav"], [1, 1]),
        (["train/a.wav", "train/b.wav", "test/c.wav"], [1]),
    ],
)
def test_files_are_grouped_by_speaker_within_the_split(tmp_path, names, sizes):
    write_tones(tmp_path, *names)
    assert list(map(len, Corpus(tmp_path, "test").speakers)) == sizes


def test_clip_is_resampled_and_extends_past_a_short_file(tmp_path):
    write_tones(tmp_path, "a.wav", rate=44100)
    clip = Corpus(tmp_path, "test").sample_clip(0, 48000, np.random.default_rng(0))
    assert clip.shape == (48000,)
    assert np.abs(np.fft.rfft(clip)).argmax() / 3 == pytest.approx(440, abs=1)


def test_silence_and_missing_splits_are_refused(tmp_path):
    write_tones(tmp_path, "train/a.wav", level=0)
    with pytest.raises(InputError, match="test holds no audio"):
        Corpus(tmp_path, "test")
    with pytest.raises(InputError, match="only silence"):
        Corpus(tmp_path, "train").sample_clip(0, 16000, np.random.default_rng(0))


def test_activity_threshold_is_20_db():
    assert detect_activity(np.repeat([1, 1, 0.11, 0.09, 0], 1600)).tolist() == [
        True,
        True,
        True,
        False,
        False,
    ]
