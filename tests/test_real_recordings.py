"""Tests on physical recordings, which are outside the repository. AURICLE_REAL names their directory."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from faults import FAULTS
from waves import to_unit_vector

from auricle import Array, check, load_array, locate
from auricle.features.harmonic import HarmonicExtractor
from auricle.geometry.directions import build_fibonacci_sphere
from auricle.geometry.harmonics import compute_n3d
from auricle.simulation import Scenes, load_recipe

REAL = Path(os.environ.get("AURICLE_REAL", Path(__file__).parents[2] / "shared" / "real"))
pytestmark = pytest.mark.skipif(not REAL.is_dir(), reason="AURICLE_REAL is not a directory")


def test_two_talkers_in_a_reverberant_room():
    tracks = locate(REAL / "line5" / "two-talkers-10db.flac", "line:5:0.08")
    azimuths = sorted(np.median(tracks.azimuth_deg[tracks.track == track]) for track in tracks.ids)
    assert azimuths == pytest.approx([90, 135], abs=3)


def locate_turning_phone(method):
    path = REAL / "unlabelled" / "phone-turning.flac"
    return locate(path, path.with_suffix(".json"), method=method)


BROADSIDE_GHOST = pytest.mark.xfail(
    reason="a second track at broadside for 2 s; see docs/pinna.md", strict=True
)


@pytest.mark.parametrize(
    ("method", "max_extra_rows"), [("music", 0), pytest.param("pinna", 5, marks=BROADSIDE_GHOST)]
)
def test_turning_phone_has_no_second_track(method, max_extra_rows):
    assert np.count_nonzero(locate_turning_phone(method).track != 1) <= max_extra_rows


@pytest.mark.parametrize("method", ["music", "pinna"])
def test_turning_phone_has_one_smooth_track(method):
    tracks = locate_turning_phone(method)
    azimuth = tracks.azimuth_deg[tracks.track == 1]
    assert len(azimuth) > 140
    assert np.abs(np.diff(np.cos(np.radians(azimuth)))).max() < 0.25


@pytest.mark.parametrize("name", ["one-talker", "two-talkers-25db", "two-talkers-10db", "two-talkers-0db"])
def test_fa_stateformer_on_channels_2_and_3(name):
    pair = Array.from_positions([[-0.04, 0, 0], [0.04, 0, 0]], channels=[2, 3])
    truth = np.genfromtxt(REAL / "line5" / f"{name}.truth.csv", delimiter=",", skip_header=1, ndmin=2)[:, 2]
    tracks = locate(REAL / "line5" / f"{name}.flac", pair, method="fa-stateformer", static=True)
    assert sorted(tracks.azimuth_deg) == pytest.approx(sorted(truth), abs=5)


def test_measured_eigenmike_gives_plane_wave_harmonics():
    data = np.load(REAL / "em32-responses.npz")
    array = load_array("em32")
    for index in range(7, 480, 31):
        clicks = np.pad(data["responses"][index].astype("f"), ((0, 0), (512, 512)))
        features = HarmonicExtractor().compute_features(array, clicks)
        true = to_unit_vector(data["azimuth_deg"][index], data["elevation_deg"][index])
        grid = build_fibonacci_sphere(4000)
        power = (np.einsum("sbhr,hd->sbrd", features, compute_n3d(3, grid), optimize=True) ** 2).sum(
            (0, 1, 2)
        )
        assert np.degrees(np.arccos(grid[power.argmax()] @ true)) < 6
        assert power.max() / (features**2).sum() > 10  # At most 16, minus the roll-off of the high degrees.


@pytest.mark.parametrize("name", ["line5/one-talker", "line5/two-talkers-10db", "room7/001"])
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_check_reports_exactly_the_injected_fault(tmp_path, name, fault):
    kind, channels, inject, scale = FAULTS.get(fault, (None, None, lambda sound: sound, 1))
    path = REAL / f"{name}.flac"
    soundfile.write(tmp_path / "a.wav", inject(soundfile.read(path)[0]), 16000)
    faults = check(tmp_path / "a.wav", scale * load_array(path.parent / "array.json").positions).faults
    assert [finding.kind for finding in faults] == [kind] * bool(kind)
    assert all(str(channel) in faults[0].message for channel in channels or ())


def test_weak_tdoa_estimates_do_not_cause_a_geometry_mismatch():
    recipe = load_recipe("sphere-static").with_overrides({"sources": {"count": 1}})
    scene = Scenes(recipe, speech=REAL.parent / "speech")[51]
    assert len(locate(scene.audio, scene.array, sample_rate=16000, static=True)) >= 1


def test_check_estimates_spacing_from_reverberation_at_broadside():
    report = check(REAL / "line5" / "one-talker.flac", "line:5:0.04")
    assert [finding.kind for finding in report.faults] == ["scale"]
    assert report.array.aperture_m == pytest.approx(0.32, rel=0.1)
