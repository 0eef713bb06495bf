import numpy as np
import pyroomacoustics as pra
import pytest
import soundfile
from scipy import signal
from waves import to_unit_vector

from auricle import InputError, load_array, locate
from auricle.datasets.corpus import Corpus, compute_frame_power
from auricle.simulation import Scenes, load_recipe, noise
from auricle.simulation.random_arrays import sample_array
from auricle.simulation.recipe import list_built_in_recipes

NOISELESS_ANECHOIC = {"room": {"rt60_s": 0}, "noise": {"snr_db": np.inf}}


def make_scenes(name, **changes):
    return Scenes(load_recipe(name).with_overrides({"seconds": 1.5} | changes))


def estimate_coherence(sound, first, second):
    frequencies, cross = signal.csd(sound[first], sound[second], 16000, nperseg=128)
    power = signal.welch(sound[[first, second]], 16000, nperseg=128)[1]
    return frequencies[2:-1], (cross / np.sqrt(power.prod(axis=0)))[2:-1]


@pytest.mark.parametrize("index", range(4))
def test_pyroomacoustics_finds_the_labelled_direction(index):
    sources = {"count": 1, "moving": 0, "elevation_deg": 0}
    scene = make_scenes(
        "circle-moving", **NOISELESS_ANECHOIC, sources=sources, array={"yaw_deg": [-180, 180]}
    )[index]
    estimator = pra.doa.algorithms["SRP"](
        scene.array.positions.T, 16000, 512, azimuth=np.radians(np.arange(360))
    )
    estimator.locate_sources(signal.stft(scene.audio.T, nperseg=512)[2], freq_range=[300, 5000])
    assert to_unit_vector(np.degrees(estimator.azimuth_recon[0])) @ to_unit_vector(
        scene.labels()[0].azimuth_deg
    ) > np.cos(np.radians(1))


@pytest.mark.parametrize("index", range(12))
def test_labels_follow_motion_for_every_array_kind(index):
    faultless = dict.fromkeys(["gain_db", "phase_deg", "position_m", "baffle", "scatter"], 0)
    sources = {"count": 1, "absent": 0, "distance_m": [2, 6], "taking_turns": 0, "elevation_deg": [-50, 50]}
    sources["synthetic_sounds"] = 0
    scene = make_scenes(
        "any-array", **NOISELESS_ANECHOIC, sources=sources, array={"moving": 0.5}, faults=faultless
    )[index]
    options = {"method": "srp-phat", "sources": 1, "min_confidence": 0}
    tracks = locate(scene.audio, scene.array, sample_rate=16000, **options)
    offsets = scene.offsets_m[0] / np.linalg.norm(scene.offsets_m[0], axis=1, keepdims=True)
    actual = to_unit_vector(np.nan_to_num(tracks.azimuth_deg), np.nan_to_num(tracks.elevation_deg))
    observable_error = (actual - offsets) @ scene.array.coverage.observable_axes.T
    assert np.median(np.linalg.norm(observable_error, axis=1)[scene.active[0]]) < np.radians(2.5)


@pytest.mark.parametrize("name", list_built_in_recipes())
def test_scene_depends_only_on_recipe_split_seed_and_index(name):
    recipe = load_recipe(name).with_overrides({"seconds": 0.5})
    first = Scenes(recipe)
    second = Scenes(recipe)
    others = [first[0], Scenes(recipe, seed=1)[3], Scenes(recipe, split="train")[3]]
    np.testing.assert_array_equal(first[3].audio, second[3].audio)
    assert not any(np.array_equal(other.audio, first[3].audio) for other in others)


@pytest.mark.parametrize("against", ["direct", "reverberant"])
@pytest.mark.parametrize("kind", ["white", "pink", "diffuse", "directional"])
def test_snr_matches_the_recipe(kind, against):
    clean, noisy = (
        make_scenes("pair-moving", noise={"kinds": kind, "snr_db": snr, "snr_against": against})[1]
        for snr in (np.inf, 7)
    )
    speech = clean.audio * noisy.direct.std() / clean.direct.std()
    reference = noisy.direct.sum(axis=0) if against == "direct" else speech
    power = compute_frame_power(reference.T)[noisy.active.any(axis=0)].mean()
    assert 10 * np.log10(power / np.mean((noisy.audio - speech) ** 2)) == pytest.approx(7, abs=0.05)


def test_noise_coherence_and_slope_match_theory(tmp_path):
    rng = np.random.default_rng(0)
    pair = load_array("pair:0.08")
    samples = 320000
    soundfile.write(tmp_path / "fan.wav", np.tile(rng.normal(0, 0.1, 4000), 10), 16000)  # A short loop.
    recorded = noise.sample_diffuse_recording(pair, samples, Corpus(tmp_path, "test"), rng)
    for sound in (noise.sample_diffuse_pink(pair, samples, rng), recorded):
        frequencies, actual = estimate_coherence(sound, 0, 1)
        np.testing.assert_allclose(actual, np.sinc(2 * frequencies * 0.08 / 343), atol=0.06)
    for sound, slope in ((noise.sample_white(2, samples, rng), 0), (noise.sample_pink(2, samples, rng), -1)):
        assert np.abs(estimate_coherence(sound, 0, 1)[1]).max() < 0.06
        frequencies, power = signal.welch(sound[0], 16000)
        assert np.polyfit(np.log(frequencies[4:-1]), np.log(power[4:-1]), 1)[0] == pytest.approx(
            slope, abs=0.03
        )


def test_ambisonic_diffuse_noise_covariance():
    sound = noise.sample_diffuse_pink(load_array("ambix"), 320000, np.random.default_rng(0))
    np.testing.assert_allclose(np.cov(sound) / sound[0].var(), np.diag([1, 1 / 3, 1 / 3, 1 / 3]), atol=0.02)


def test_pair_recipe_matches_the_paper():
    recipe = make_scenes("pair-moving", seconds=4.5)
    assert [len(Scenes("pair-moving", split=split)) for split in ("train", "valid", "test")] == [
        20480,
        2048,
        1024,
    ]
    for index in range(12):
        scene = recipe[index]
        assert all(0 <= label.azimuth_deg <= 180 and label.elevation_deg == 0 for label in scene.labels())
        assert 0.2 <= scene.conditions["rt60_s"] <= 1.3
        assert -5 <= scene.conditions["snr_db"] <= 15
        assert scene.audio.shape == (72000, 2)


def test_sphere_recipe_reserves_a_room_for_testing():
    recipe = load_recipe("sphere-static").with_overrides({"seconds": 0.2, "room": {"rt60_s": 0}})
    rooms = {
        split: {tuple(Scenes(recipe, split=split)[n].conditions["room_m"]) for n in range(8)}
        for split in ("train", "test")
    }
    assert rooms == {"train": {(6, 8, 3)}, "test": {(6, 8, 3), (7, 10, 3)}}


def test_unlabelled_frames_are_silent():
    scene = make_scenes(
        "circle-moving", **NOISELESS_ANECHOIC, seconds=8, sources={"count": 1, "taking_turns": 1}
    )[0]
    power = compute_frame_power(scene.audio.T)
    active = scene.active[0]
    assert 5 < active.sum() < 75
    assert np.median(power[~active]) < 1e-3 * np.median(power[active])


def estimate_transfer(fault, **array):
    """Return each microphone's transfer from the faultless to the faulty recording, from 0.5 to 3 kHz."""
    base = {"sources": {"count": 1, "moving": 0}, "array": array, **NOISELESS_ANECHOIC}
    clean, faulty = (
        np.fft.rfft(make_scenes("circle-moving", **base, faults=faults)[0].audio, axis=0)[750:4500]
        for faults in ({}, fault)
    )
    return (faulty * clean.conj()).sum(axis=0) / (np.abs(clean) ** 2).sum(axis=0)


def test_channel_errors_have_the_configured_deviation():
    array = {"name": "circle:64:0.1"}
    assert np.std(20 * np.log10(np.abs(estimate_transfer({"gain_db": 2}, **array)))) == pytest.approx(
        2, rel=0.25
    )
    assert np.std(np.angle(estimate_transfer({"phase_deg": 5}, **array), deg=True)) == pytest.approx(
        5, rel=0.25
    )
    # The position error times the wavenumber.
    assert 0.002 * 9 < np.std(np.angle(estimate_transfer({"position_m": 0.002}, **array))) < 0.002 * 55


def test_hidden_baffle_scales_low_frequency_delays_by_1_5():
    def measure_phase(baffle):
        sources = {"count": 1, "moving": 0, "azimuth_deg": 0, "elevation_deg": 0}
        scene = make_scenes(
            "circle-moving", **NOISELESS_ANECHOIC, sources=sources, faults={"baffle": baffle}
        )[0]
        return np.angle(signal.csd(scene.audio[:, 2], scene.audio[:, 0], 16000, nperseg=512)[1][10:16].sum())

    assert measure_phase(1) / measure_phase(0) == pytest.approx(1.5, abs=0.06)


def test_scattering_affects_only_high_frequencies():
    def render_audio(scatter):
        sources = {"count": 1, "moving": 0}
        return make_scenes(
            "circle-moving", **NOISELESS_ANECHOIC, sources=sources, faults={"scatter": scatter}
        )[0].audio.T

    plain = render_audio(0)
    scattered = render_audio(1)
    transfer = (
        signal.csd(plain, scattered, 16000, nperseg=256)[1] / signal.welch(plain, 16000, nperseg=256)[1]
    )
    deviation = np.abs(transfer / transfer[0] - 1)[1:]
    assert np.median(deviation[:, 2:5]) < 0.05 < 0.15 < np.median(deviation[:, 48:112]) < 1


def test_random_arrays_cover_every_kind_within_their_limits():
    rng = np.random.default_rng(0)
    arrays = [sample_array((2, 64), (0.03, 1.0), rng) for _ in range(400)]
    assert len({array.name for array in arrays}) == 7
    assert {array.coverage.kind for array in arrays} == {"line", "flat", "sphere"}
    assert all(array.microphone_count <= 64 and array.aperture_m <= 1.001 for array in arrays)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[room]\nrt60 = 0.5", "room.rt60 is unknown; use rt60_s"),
        ("[source]\ncount = 1", "source is unknown; use sources"),
        ("[room]\nrt60_s = [0.9, 0.2]", r"rt60_s must be a number or \[lowest, highest\]"),
        ("[room]\nrt60_s = nan", "rt60_s must be"),
        ("[room]\nrt60_s = [0.05, 0.5]", "no walls give"),
        ("[room]\nrt60_s = [0, 0.5]", "no walls give"),
        ("[room]\nlargest_m = [3, 3, 3]", "smallest_m exceeds"),
        ("[sources]\ncount = 1.5", "whole number"),
        ("[sources]\ncount = 1000000", "from 0 to 16"),
        ("[sources]\ndistance_m = 40", "outside the room"),
        ('[noise]\nkinds = ["brown"]', "white, pink"),
        ('[noise]\nkinds = ["recorded"]', "needs a directory"),
        ("room = 3", "must be a section"),
        ("seconds = ", "not valid TOML"),
    ],
)
def test_invalid_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Scenes(tmp_path / "a.toml")[0]
