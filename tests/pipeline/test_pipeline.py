import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from threadpoolctl import threadpool_info
from waves import RING, add_noise, assert_one_source, make_bursts, make_ring, render_plane_wave

from auricle import Array, InputError, Locator, load_array, locate
from auricle.methods.registry import list_shipped_methods
from auricle.pipeline.locating import locate_recording
from auricle.pipeline.options import Options
from auricle.pipeline.recordings import open_recording

TWO_SOURCES = add_noise(
    render_plane_wave(make_bursts(4.27, 1), RING, 30, 20)
    + render_plane_wave(make_bursts(4.27, 2), RING, 175, 20)
)
SAMPLES_BY_RATE = {16000: TWO_SOURCES, 44100: signal.resample_poly(TWO_SOURCES, 441, 160)}


@settings(max_examples=15)
@given(st.lists(st.floats(0, 1), max_size=40), st.sampled_from(list(SAMPLES_BY_RATE)), st.booleans())
def test_result_is_independent_of_block_boundaries(cuts, rate, causal):
    samples = SAMPLES_BY_RATE[rate]
    locator = Locator(RING, rate, causal=causal)
    blocks = np.split(samples, [round(cut * len(samples)) for cut in sorted(cuts)])
    frames = [frame for block in blocks for frame in locator.push(block)] + locator.flush()
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(43) / 10 + 0.05)
    rows = [row for frame in frames for row in frame.sources]
    assert len(rows) > 60
    assert rows == list(locate(samples, RING, sample_rate=rate, causal=causal))


def test_causal_latency_is_150_ms():
    locator = Locator(RING, 16000)
    for count, block in enumerate(TWO_SOURCES[:16000].reshape(100, 160, 4), 1):
        expected = [round(count / 100 - 0.15, 2)] if count % 10 == 0 and count > 10 else []
        assert [frame.time_s for frame in locator.push(block)] == expected


def test_locator_resets_on_flush_and_ignores_a_rejected_block():
    locator = Locator(RING, 16000)
    first = locator.push(TWO_SOURCES) + locator.flush()
    second = locator.push(TWO_SOURCES[:8000].T)
    for invalid_block in (np.full((4, 100), np.nan), np.zeros((3, 100))):
        with pytest.raises(InputError):
            locator.push(invalid_block)
    assert (
        second + locator.push(TWO_SOURCES[8000:8004].T) + locator.push(TWO_SOURCES[8004:].T) + locator.flush()
        == first
    )


@pytest.mark.parametrize("method", ["pinna", "music", "srp-phat"])
def test_locate_recording_with_multiple_option_sets_matches_separate_runs(method, tmp_path):
    soundfile.write(path := tmp_path / "two.wav", 0.1 * TWO_SOURCES, 16000, "FLOAT")
    option_sets = [
        Options(method=method, sources=1, min_confidence=0),
        Options(method=method),
        Options(method=method, static=True),
    ]
    with open_recording(path, load_array(RING)) as recording:
        results = locate_recording(recording, option_sets)
    for options, shared in zip(option_sets, results):
        assert list(shared) == list(locate(path, RING, **vars(options))) != []


def test_sources_limits_the_rows_per_frame():
    assert (
        np.unique(locate(TWO_SOURCES, RING, sample_rate=16000, sources=1).time_s, return_counts=True)[1].max()
        == 1
    )
    assert locate(TWO_SOURCES, RING, sample_rate=16000, sources=4).ids == [1, 2]
    assert len(locate(TWO_SOURCES, RING, sample_rate=16000, sources=5, min_confidence=0)) == 5 * 43


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("sector", "remaining"), [((150, -150), 30), ((150, 210), 30), ((-150, 150), 175)])
def test_ignored_sector_runs_anticlockwise(sector, remaining, static):
    tracks = locate(TWO_SOURCES, RING, sample_rate=16000, ignore=[sector], static=static, sources=1)
    assert tracks.ids == [1]
    assert np.median(tracks.azimuth_deg) == pytest.approx(remaining, abs=2)


def test_ceiling_array_reports_negative_elevation():
    mounted = make_ring(6, 0.05)[:, [1, 0, 2]]  # Rolled 180 degrees about x, then yawed 90 degrees.
    array = Array.from_positions(make_ring(6, 0.05), rotation_deg=(90, 0, 180))
    assert_one_source(
        locate(add_noise(render_plane_wave(make_bursts(), mounted, 20, -40)), array, sample_rate=16000),
        20,
        -40,
    )


def test_channel_map_selects_from_a_wider_stream():
    samples = np.random.default_rng(0).normal(size=(24000, 9))
    samples[:, [6, 1, 2, 4]] = add_noise(render_plane_wave(make_bursts(), RING, -100, 30))
    assert_one_source(
        locate(samples, Array.from_positions(RING, channels=[7, 2, 3, 5]), sample_rate=16000), -100, 30
    )


@pytest.mark.parametrize(
    "options",
    [
        {"method": "srp"},
        {"sources": 0},
        {"sources": 1.5},
        {"min_confidence": 50},
        {"band": (900, 300)},
        {"band": (9000, 12000)},
        {"ignore": [10, 20]},
    ],
    ids=str,
)
def test_invalid_options_are_refused(options):
    with pytest.raises(InputError):
        locate(TWO_SOURCES, RING, sample_rate=16000, **options)


def test_memory_is_independent_of_duration(tmp_path):
    peaks = []
    for repeats in (5, 5, 50):
        soundfile.write(tmp_path / "a.wav", np.tile(TWO_SOURCES, (repeats, 1)), 16000)
        tracemalloc.start()
        locate(tmp_path / "a.wav", RING)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


@pytest.mark.parametrize("method", list_shipped_methods())
def test_memory_is_freed_without_the_cycle_collector(method):
    array = load_array("pair:0.08" if method in ("fa-stateformer", "near-field") else "em32")
    sound = np.random.default_rng(0).normal(size=(4000, array.microphone_count))
    gc.disable()
    try:
        for _ in range(2):  # The first call's imports create cycles.
            gc.collect()
            locate(sound, array, sample_rate=16000, method=method)
        assert not gc.collect()
    finally:
        gc.enable()


def test_thread_limits_are_restored():
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: list(locate(TWO_SOURCES, RING, sample_rate=16000)), range(6)))
    assert results == results[:1] * 6
    assert threadpool_info() == before
