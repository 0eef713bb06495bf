"""Tests of `check` and of the online geometry monitor, on rooms simulated by pyroomacoustics."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import pytest
import soundfile
from faults import FAULTS
from waves import (
    RING,
    add_noise,
    apply_response,
    assert_one_source,
    make_bursts,
    make_ring,
    render_plane_wave,
    render_sphere_wave,
    to_unit_vector,
)

from auricle import AuricleWarning, InputError, Locator, check, load_array, locate
from auricle.simulation.voice import synthesize_voice

ARRAYS = {
    "line": np.outer(np.arange(5) - 2, [0.06, 0, 0]),
    "ring": make_ring(6, 0.046),
    "cloud": np.random.default_rng(5).uniform(-0.07, 0.07, (6, 3)),
}


@cache
def render_room(name, azimuths=(40, 150)):
    """Render talkers who speak in turn, 1.5 m from the array."""
    room = pra.ShoeBox([6, 5, 3], 16000, materials=pra.Material(0.18), max_order=24)
    for index, azimuth in enumerate(azimuths):
        voice = synthesize_voice(32000, np.random.default_rng(index))
        room.add_source([3, 2.2, 1.2] + 1.5 * to_unit_vector(azimuth, 10), voice, 2 * index)
    room.add_microphone_array((ARRAYS[name] + [3, 2.2, 1.2]).T).simulate()
    sound = room.mic_array.signals.T[: 32000 * len(azimuths)]
    return add_noise(0.4 * sound / np.abs(sound).max())


@pytest.fixture
def check_samples(tmp_path):
    def write_and_check(sound, array, **options):
        soundfile.write(tmp_path / "a.wav", sound, 16000)
        return check(tmp_path / "a.wav", array, **options)

    return write_and_check


@pytest.mark.parametrize("name", ARRAYS)
def test_valid_recording_has_no_findings(check_samples, name):
    report = check_samples(render_room(name), ARRAYS[name])
    assert not report.findings
    assert report.array == load_array(ARRAYS[name])


@pytest.mark.parametrize(
    ("name", "fault"),
    [(name, fault) for name in ARRAYS for fault in FAULTS if (name, fault) != ("ring", "rotated")],
)
def test_each_fault_is_reported_and_corrected(check_samples, name, fault):
    kind, channels, inject, scale = FAULTS[fault]
    report = check_samples(inject(render_room(name)), scale * ARRAYS[name])
    (finding,) = report.faults
    assert finding.kind == kind
    assert channels in (None, finding.channels)
    assert [
        finding.kind
        for finding in check_samples(inject(render_room(name)), report.array).faults
        if finding.kind != "duplicated"
    ] == ["clipped"] * (kind == "clipped")
    tracks = locate(
        inject(render_room(name))[:32000], report.array, sample_rate=16000, static=True, sources=1
    )
    # In this symmetric room only a lower bound on the spacing is observable.
    if (name, fault) != ("line", "scale too small"):
        assert tracks.azimuth_deg == pytest.approx([40], abs=12)


def test_known_azimuth_resolves_symmetry(check_samples):
    sound = render_room("ring", (40,))
    positions = ARRAYS["ring"]
    assert not check_samples(np.roll(sound, 2, axis=1), positions).faults
    assert not check_samples(sound, positions, known_azimuth=45).faults
    report = check_samples(np.roll(sound, 2, axis=1), positions, known_azimuth=40)
    assert "rotated" in report.faults[0].message
    assert report.array.channels == (3, 4, 5, 6, 1, 2)
    line = check_samples(render_room("line", (40,))[:, ::-1], ARRAYS["line"], known_azimuth=-40)
    assert "reverse order" in line.faults[0].message
    assert line.array.channels == (5, 4, 3, 2, 1)
    rotated = check_samples(render_room("cloud", (40,)), ARRAYS["cloud"], known_azimuth=-60)
    assert rotated.array.rotation_deg == pytest.approx((-100, 0, 0), abs=4)


def test_solid_body_is_a_note_and_not_a_fault(check_samples):
    sound = add_noise(render_plane_wave(make_bursts(3), 1.4 * ARRAYS["ring"], 70))
    (finding,) = check_samples(sound, ARRAYS["ring"]).findings
    assert not finding.is_fault
    assert "solid body" in finding.message


@pytest.mark.parametrize("array", ["em32", "ambix"])
def test_spheres_and_ambisonics_have_no_findings(check_samples, array):
    x, y, z = to_unit_vector(90)
    sound = (
        make_bursts(2)[:, None] * [1, y, z, x]
        if array == "ambix"
        else render_sphere_wave(make_bursts(2), load_array(array).positions, 70, 20)
    )
    assert not check_samples(add_noise(sound, 1e-4 * (array == "em32")), array).findings


def test_shifted_channel_map_is_corrected(run_cli):
    sound = add_noise(render_plane_wave(make_bursts(2), load_array("respeaker-hat6").positions, 70))
    soundfile.write("a.wav", np.roll(np.pad(sound, ((0, 0), (0, 2))), 4, axis=1), 16000)
    status, text, _ = run_cli("check", "a.wav", "--array", "respeaker-hat6", "--out", "mine.json")
    assert status == 1
    assert "channels 3 and 4 are dead" in text
    assert "[5, 6, 7, 8, 1, 2]" in text
    assert_one_source(locate("a.wav", "mine.json"), 70, tolerance_deg=8)
    assert run_cli("check", "a.wav", "--array", "mine.json")[:2] == (0, "No fault was found.\n")
    assert (
        "would be overwritten" in run_cli("check", "a.wav", "--array", "mine.json", "--out", "mine.json")[2]
    )


@pytest.mark.parametrize(
    ("sound", "kind"),
    [
        (np.zeros((8000, 4)), "dead"),
        (np.tile(make_bursts(1), (4, 1)).T, "duplicated"),
        (np.zeros((0, 4)), "dead"),
    ],
)
def test_unusable_recording_writes_no_array(run_cli, sound, kind):
    soundfile.write("a.wav", sound, 16000)
    status, text, _ = run_cli("check", "a.wav", "--array", "circle:4:0.04", "--json", "--out", "mine.json")
    assert status == 1
    assert json.loads(text)[0]["kind"] == kind
    assert not Path("mine.json").exists()


@pytest.mark.parametrize("spacing", [0.3, 0.5, 1])
def test_wide_pair_is_not_reported_as_inverted(check_samples, spacing):
    sound = add_noise(render_plane_wave(make_bursts(3), make_ring(2, spacing / 2), 0))
    assert not check_samples(sound, make_ring(2, spacing / 2)).faults
    assert len(locate(sound, make_ring(2, spacing / 2), sample_rate=16000, method="music"))


@pytest.mark.parametrize("hertz", [300, 2900, 6000])
def test_noiseless_narrowband_sound_causes_no_mismatch(hertz):
    sound = apply_response(
        np.random.default_rng(0).normal(size=48000), lambda f: np.abs(f[:, None] - hertz) < 200
    )[:, 0]
    assert (
        len(locate(render_plane_wave(sound, RING, 10), RING, sample_rate=16000, min_confidence=0, sources=1))
        == 30
    )


def test_noise_and_tones_cause_no_geometry_fault(check_samples):
    tone = render_plane_wave(
        0.1 * np.sin(0.9 * np.arange(48000)) * (np.arange(48000) % 5000 < 2000), RING, 30
    )
    for sound in (add_noise(0 * tone, 0.01), add_noise(tone)):
        assert not check_samples(sound, RING).faults
    with pytest.raises(InputError, match="has 4 channels but"):
        check_samples(tone, "em32")


@pytest.mark.parametrize(
    ("sound", "scale", "message"),
    [(lambda x: np.roll(x, 2, axis=1), 1, "do not fit"), (lambda x: x, 0.3, "do not fit")],
)
def test_locate_discounts_confidence_on_geometry_mismatch(sound, scale, message):
    sound = sound(render_room("cloud"))
    array = scale * ARRAYS["cloud"]
    for options in ({}, {"static": True}):
        with pytest.warns(AuricleWarning, match=f"{message}.*auricle check"):
            assert not len(locate(sound, array, sample_rate=16000, **options))
    with pytest.warns(AuricleWarning):
        assert locate(sound, array, sample_rate=16000, min_confidence=0).confidence.max() <= 0.25
    locator = Locator(array, 16000)
    with pytest.warns(AuricleWarning):
        frames = [frame for block in np.split(sound, 40) for frame in locator.push(block)]
    assert not any(frame.sources for frame in frames[20:])
