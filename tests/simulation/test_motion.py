import numpy as np
import pytest
from scipy import signal
from waves import TETRAHEDRON, compute_errors_deg, make_bursts

from auricle import locate
from auricle.simulation import Acoustics, Room, Trajectory, impulse_response, render

TONE = np.sin(2 * np.pi * 1000 * np.arange(32000) / 16000)
ANECHOIC_ROOM = Room([9, 5, 3], 1)
REVERBERANT_ROOM = Room.from_rt60([9, 5, 3], 0.3)


def compute_tone_spectrum(samples):
    return signal.periodogram(samples[8000:-800], 16000, window="blackmanharris", nfft=160000, detrend=False)


@pytest.mark.parametrize("array", ["pair:0.08", "dcase-mic", "ambix"])
@pytest.mark.parametrize(
    ("centre", "source", "pitch_hz"),
    [
        ([1, 2, 1], Trajectory([[3, 2, 1], [8, 2, 1]]), 1000 / (1 + 2.5 / 343)),
        (Trajectory([[1, 2, 1], [6, 2, 1]]), [8, 2, 1], 1000 * (1 + 2.5 / 343)),
    ],
)
def test_moving_tone_has_doppler_shift_without_discontinuities(array, centre, source, pitch_hz):
    frequencies, power = compute_tone_spectrum(render(TONE, ANECHOIC_ROOM, array, centre, source).total[:, 0])
    assert frequencies[power.argmax()] == pytest.approx(pitch_hz, abs=0.1)
    assert power[np.abs(frequencies - pitch_hz) > 20].sum() < 1e-8 * power.sum()


@pytest.mark.parametrize("array", ["pair:0.08", "dcase-mic"])
def test_moving_source_reflections_have_no_discontinuities(array):
    path = Trajectory([[3, 3, 1.5], [8, 3, 1.5]])
    frequencies, power = compute_tone_spectrum(
        render(TONE * signal.windows.tukey(32000, 0.1), REVERBERANT_ROOM, array, [4, 1, 1], path).total[:, 0]
    )
    assert power[np.abs(frequencies - 1000) > 60].sum() < 1e-5 * power.sum()


@pytest.mark.parametrize("array", ["pair:0.08", "dcase-mic"])
@pytest.mark.parametrize("directivity", [0, 1])
def test_static_render_equals_convolution_with_the_impulse_response(array, directivity):
    sound = signal.sosfilt(signal.butter(8, [300, 6000], "band", fs=16000, output="sos"), make_bursts(1))
    placement = (
        REVERBERANT_ROOM,
        array,
        [4, 1, 1],
        Trajectory([6, 3, 1.5], 70),
        Acoustics(directivity=directivity),
    )
    expected = signal.fftconvolve(sound[:, None], impulse_response(*placement), axes=0)[:16000]
    assert np.abs(render(sound, *placement).total - expected).max() < 0.01 * np.abs(expected).max()


def test_reflections_follow_the_source():
    """A click at either end of the path has the response of a static source at that position."""
    clicks = np.zeros(8 * 2048)
    acoustics = Acoustics(exact=True, max_order=3)
    clicks[[2 * 2048, 6 * 2048]] = 1
    start = [2, 3, 1.5]
    end = [7, 4, 2]
    moving = render(
        clicks, REVERBERANT_ROOM, "pair:0.08", [4, 1, 1], Trajectory([start] * 4 + [end] * 4), acoustics
    ).total
    for position, span in ((start, slice(0, 8000)), (end, slice(12000, None))):
        np.testing.assert_allclose(
            moving[span],
            render(clicks, REVERBERANT_ROOM, "pair:0.08", [4, 1, 1], position, acoustics).total[span],
            atol=2e-3,
        )


def test_motion_preserves_the_reverberant_level():
    sound = signal.lfilter([1, -1], 1, make_bursts(4))
    room = Room.from_rt60([9, 5, 3], 0.8)
    static, moving = (
        render(sound, room, TETRAHEDRON, [2, 2, 1], Trajectory(path))
        for path in ([6, 3, 1.5], [[6, 2, 1.5], [6, 4, 1.5]])
    )
    assert (moving.total - moving.direct).std() == pytest.approx(
        (static.total - static.direct).std(), rel=0.12
    )


@pytest.mark.parametrize("array", [TETRAHEDRON, "dcase-mic", "ambix"])
def test_array_rotation_shifts_the_azimuth(array):
    audio = render(make_bursts(3), ANECHOIC_ROOM, array, Trajectory([4, 2, 1], [0, 90]), [7, 2, 1]).total
    tracks = locate(audio, array, sample_rate=16000)
    assert len(tracks) >= 28
    assert np.median(compute_errors_deg(tracks, -30 * tracks.time_s)) < 1.5
