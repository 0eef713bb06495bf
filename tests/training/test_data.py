from collections import Counter
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from torch.utils.data import DataLoader
from waves import make_bursts, render_plane_wave, to_unit_vector

from auricle import InputError
from auricle.features.pair import PairExtractor
from auricle.simulation import Scenes
from auricle.simulation.recipe import load_recipe, load_recipe_with_overrides
from auricle.training.batches import BatchStream
from auricle.training.clips import Clip, RecordedClips, SceneClips, split_directory
from auricle.training.dataset import SceneDataset
from auricle.training.plan import TrainingRequest
from auricle.training.schedule import TrainingConfig

HEADER = "time_s,source,azimuth_deg,elevation_deg\n"


def estimate_azimuth_deg(features):
    """Return the angle to the x axis that aligns the phases of `features` (steps, bins, 2, 2)."""
    spectra = features[..., 0] + 1j * features[..., 1]
    cross = (spectra[..., 1] * spectra[..., 0].conj()).sum(0)
    lead_s = 0.08 / 343 * np.cos(np.radians(np.arange(181)))
    return (np.exp(-2j * np.pi * np.outer(lead_s, np.arange(1, 257) * 31.25)) @ cross).real.argmax()


def iterate_batches(clips, schedule, crop_frames=1, cache_size=100, rank=0, world_size=1, first_step=0):
    plan = SimpleNamespace(
        train=clips,
        input=PairExtractor(),
        schedule=schedule,
        crop_frames=crop_frames,
        per_frame=True,
        request=TrainingRequest(""),
    )
    return iter(BatchStream(plan, cache_size, rank, world_size, first_step))


def test_scene_crops_match_their_targets_after_mirroring():
    changes = {"seconds": 1, "room": {"rt60_s": 0}, "noise": {"snr_db": 60}}
    sources = {"count": 1, "moving": 0, "azimuth_deg": [20, 70]}
    scenes = Scenes(load_recipe("pair-moving").with_overrides({**changes, "sources": sources}))
    (batch,) = next(iterate_batches(SceneClips(scenes, PairExtractor(), 2), TrainingConfig(batch=12), 8))
    features = batch.features.numpy()
    targets = batch.targets.numpy()
    expected = np.degrees(np.arctan2(*targets.sum((1, 2)).T[1::-1]))
    assert [estimate_azimuth_deg(item) for item in features] == pytest.approx(expected, abs=2)
    assert expected.min() < 90 < expected.max()


def test_recordings_are_resampled_split_and_labelled_in_the_pair_frame(tmp_path):
    positions = [[0, 0.04, 0], [0.3, 0, 0], [0, -0.04, 0]]  # The pair's own x axis is -y.
    (tmp_path / "array.json").write_text(f'{{"positions": {positions}}}')
    halves = [
        render_plane_wave(make_bursts(6, rate=44100), positions, azimuth, rate=44100)
        for azimuth in (-50, 160)
    ]
    soundfile.write(tmp_path / "a.flac", np.concatenate(halves), 44100)
    rows = (f"{frame / 10 + 0.05:.2f},0,{-50 if frame < 60 else 160},0\n" for frame in range(3, 120))
    (tmp_path / "a.truth.csv").write_text(HEADER + "".join(rows))
    first, second = (RecordedClips(segments, PairExtractor(), 2)[0] for segments in split_directory(tmp_path))
    for clip, angle in ((first, 40), (second, 110)):
        assert estimate_azimuth_deg(clip.features.astype("f")) == pytest.approx(angle, abs=1)
        np.testing.assert_allclose(
            clip.targets[3:], np.tile([to_unit_vector(angle), [0, 0, 0]], (57, 1, 1)), atol=1e-6
        )
    assert not first.targets[:3].any()


def test_test_split_is_excluded_from_training(tmp_path):
    (tmp_path / "array.json").write_text('{"positions": [[0, 0, 0], [0.08, 0, 0]]}')
    for split in ("train", "valid", "test"):
        (tmp_path / split).mkdir()
        soundfile.write(tmp_path / split / "a.wav", np.zeros((8000, 2)), 16000)
        (tmp_path / split / "a.truth.csv").write_text(HEADER + ",0,10,0\n,1,50,0\n,2,90,0\n")
    train, valid = split_directory(tmp_path)
    assert [segment.recording.path.parent.name for segment in train + valid] == ["train", "valid"]
    with pytest.raises(InputError, match=r"3 sources at once.*model\.tracks"):
        RecordedClips(train, PairExtractor(), 2)


class IndexedClips:
    def __init__(self, count):
        self.count = count
        self.load_counts = Counter()

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.load_counts[index] += 1
        return Clip(np.zeros((7, 256, 2, 2), np.float16), np.full((1, 1, 3), index, np.float32), {}, 256)


def sample_indices(clips, steps, **options):
    stream = iterate_batches(clips, TrainingConfig(batch=2, reuse=4, augment=False), **options)
    return [int(item) for (batch,) in islice(stream, steps) for item in batch.targets[:, 0, 0, 0]]


def test_cached_set_is_loaded_once_and_sharded_across_devices():
    clips = IndexedClips(12)
    first, second = (sample_indices(clips, 6, rank=rank, world_size=2) for rank in (0, 1))
    assert sorted(first[:6] + second[:6]) == sorted(first[6:] + second[6:]) == list(range(12))
    assert first[:6] != first[6:]
    assert set(clips.load_counts.values()) == {1}


def test_larger_set_is_streamed_and_resumes_in_order():
    clips = IndexedClips(1000)
    uninterrupted = sample_indices(clips, 60, cache_size=8)
    assert {uninterrupted.count(index) for index in range(8, 24)} == {4}
    assert set(clips.load_counts.values()) == {1}
    assert sample_indices(clips, 25, cache_size=8, first_step=35) == uninterrupted[70:]


def test_validation_segments_have_a_source(tmp_path):
    (tmp_path / "array.json").write_text('{"positions": [[0, 0, 0], [0.08, 0, 0]]}')
    soundfile.write(tmp_path / "a.wav", np.zeros((40 * 16000, 2)), 16000)
    (tmp_path / "a.truth.csv").write_text("start_s,end_s,source,azimuth_deg\n0,30,a,10\n")
    train, valid = split_directory(tmp_path)
    assert [segment.start for segment in train] == [0, 80, 160, 320]
    assert [segment.start for segment in valid] == [240]
    (tmp_path / "a.truth.csv").write_text(HEADER)
    with pytest.raises(InputError, match="too little labelled sound"):
        split_directory(tmp_path)


def test_scene_dataset_stacks_random_arrays():
    scenes = Scenes(load_recipe_with_overrides("any-array", {"seconds": 0.5, "count.test": 4}))
    (batch,) = DataLoader(SceneDataset(scenes), batch_size=4)
    assert len({scene.array.microphone_count for scene in scenes}) > 1
    for index, scene in enumerate(scenes):
        np.testing.assert_array_equal(batch["audio"][index, batch["has_microphone"][index]].T, scene.audio)
        assert batch["active"][index].sum() == scene.active.sum()
    np.testing.assert_allclose(batch["directions"][batch["active"]].norm(dim=1), 1, atol=1e-5)
