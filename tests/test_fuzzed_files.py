"""Each parser, given a corrupted copy of a valid file, returns a result or raises `InputError`."""

import io
import re
from contextlib import suppress

import corpora
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from auricle import InputError, load_array
from auricle.audio.streams import open_pipe_stream
from auricle.datasets.discovery import find_recordings
from auricle.datasets.label_files import read_truth
from auricle.experiments.definition import find_experiment_path, load_experiment
from auricle.simulation import Scenes
from auricle.simulation.recipe import find_recipe_path

TOKENS = [
    *",;\t\n \"'[]{}()=#.-\0\N{MINUS SIGN}",
    *("", "0", "-1", "2.5", "nan", "inf", "-inf", "1e308", "1e-320", "9" * 30, "9" * 5000, "true", "null"),
    *("[]", "{}", "[[]]", '"a"', "x", "1979-05-27", "٣", "²"),
]
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(TOKENS)), min_size=1, max_size=3)
ARRAYS = {
    "a.json": '{"positions": [[4, 0, 0], [0, 4, 0], [0, 0, 4]], "unit": "cm", "baffle": "rigid-sphere", '
    '"radius_m": 0.05, "channels": [2, 3, 4], "channel_count": 6, "inverted": [2], '
    '"rotation_deg": [0, 0, 180], "speed_of_sound": 340}',
    "a.csv": "mic,channel,x_mm,y_mm\n1,2,40,0\n2,3,0,40\n3,1,-40,0\n",
    "a.xml": '<MicArray><pos x="0.04" y="0" z="0"/><pos x="0" y="0.04" z="0"/></MicArray>',
    "a.cfg": "raw: {nChannels = 4;} mapping: {map: (2, 3);}\n"
    "general: {mics = ({mu = (0.04, 0, 0);}, {mu = (0, 0.04, 0);});}",
}
TRUTH = "time_s,source,azimuth_deg,elevation_deg\n0.05,a,10,0\n0.15,a,11,\n,b,-90,5\n"


def fuzz_reader(path, valid_text, read):
    """Replace random tokens of `valid_text`, and call `read` on the result."""
    tokens = re.findall(r"[\w.+-]+|\S|\s+", re.sub("#.*", "", valid_text))

    @settings(max_examples=5 * settings.default.max_examples)
    @given(EDITS)
    def check_corrupted(edits):
        changes = {index * 7919 % len(tokens): token for index, token in edits}
        path.write_text("".join(changes.get(*item) for item in enumerate(tokens)), "utf-8")
        with suppress(InputError):
            read(path)

    path.write_text(valid_text, "utf-8")
    read(path)
    check_corrupted()


@pytest.mark.parametrize("name", ARRAYS)
def test_array_readers_handle_corrupt_files(tmp_path, name):
    def read(path):
        assert np.isfinite(load_array(path).response(1000, [1, 0, 0])).all()

    fuzz_reader(tmp_path / name, ARRAYS[name], read)


def test_truth_reader_handles_corrupt_files(tmp_path):
    def read(path):
        assert np.linalg.norm(read_truth(path, 1).directions, axis=1) == pytest.approx(1)

    fuzz_reader(tmp_path / "a.truth.csv", TRUTH, read)


def test_recipe_reader_handles_corrupt_files(tmp_path):
    def read(path):
        assert len(Scenes(path))

    fuzz_reader(tmp_path / "a.toml", find_recipe_path("any-array").read_text(), read)


def test_experiment_reader_handles_corrupt_files(tmp_path):
    def read(path):
        assert load_experiment(str(path)).rows

    fuzz_reader(tmp_path / "a.toml", find_experiment_path("sphere-locata").read_text(), read)


@pytest.mark.parametrize("pattern", ["*.csv", "required*", "position_array*", "position_source*"])
def test_corpus_readers_handle_corrupt_files(tmp_path, pattern):
    def read(_):
        for recording in find_recordings(tmp_path):
            assert np.isfinite(recording.truth.directions).all()
            assert (recording.truth.frames >= 0).all()

    corpora.write_dcase(tmp_path) if pattern == "*.csv" else corpora.write_locata(
        tmp_path, "dummy", duration_s=0.1
    )
    path = next(tmp_path.rglob(pattern))
    fuzz_reader(path, path.read_text(), read)


@settings(max_examples=200)
@given(st.dictionaries(st.integers(12, 43), st.sampled_from([0, 1, 3, 127, 255]), max_size=3))
def test_pipe_reader_handles_corrupt_wav_header(changes):
    soundfile.write(file := io.BytesIO(), np.zeros((50, 2)), 16000, format="WAV")
    data = bytes(changes.get(*item) for item in enumerate(file.getvalue()))
    with suppress(InputError):
        stream = open_pipe_stream(io.BufferedReader(io.BytesIO(data)), None, 2, "s16le")
        assert all(block.samples.shape[1] == stream.channel_count for block in stream.blocks)
