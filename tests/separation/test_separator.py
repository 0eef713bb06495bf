"""Separation of a stream."""

import numpy as np
import pytest
from talkers import compute_snr_db, make_voice, render_talkers
from waves import RING, add_noise, render_plane_wave

from auricle import InputError, Separator, separate


def run_stream(separator, blocks):
    """Return the audio by track, and the greatest delay in samples."""
    audio = {}
    input_count = max_delay = 0
    for block in [*blocks, None]:
        result = separator.flush() if block is None else separator.push(block)
        input_count += 0 if block is None else len(block)
        max_delay = max(max_delay, input_count - result.start_sample - result.sample_count)
        for track, samples in result.audio.items():
            audio.setdefault(track, np.zeros(sum(map(len, blocks))))
            audio[track][result.start_sample : result.start_sample + result.sample_count] = samples
    assert result.start_sample + result.sample_count == input_count
    return audio, max_delay


def test_stream_separates_within_300_ms_and_equals_the_causal_file():
    mixture, references = render_talkers(4.03, (20, 140))
    separator = Separator(RING, 16000)
    audio, max_delay = run_stream(separator, np.array_split(mixture, 1000))
    assert max_delay <= 0.3 * 16000
    for reference in references:
        assert max(compute_snr_db(samples[16000:], reference[16000:]) for samples in audio.values()) > 9
    others = (
        run_stream(separator, [mixture])[0],
        separate(mixture, RING, sample_rate=16000, causal=True).audio,
    )
    for other in others:
        for track, samples in other.items():
            np.testing.assert_allclose(samples, audio[track], atol=1e-5)


def test_output_does_not_depend_on_input_over_300_ms_later():
    mixture, _ = render_talkers(3, (20, 140))
    whole, part = (run_stream(Separator(RING, 16000), [samples])[0] for samples in (mixture, mixture[:32000]))
    np.testing.assert_array_equal(whole[1][:27200], part[1][:27200])


@pytest.mark.parametrize("scale", [1e-4, 32768])
def test_fixed_beam_survives_digital_silence_a_dying_channel_and_any_scale(scale):
    image = render_plane_wave(make_voice(4, 0), RING, 20, rate=22050)
    samples = add_noise(image)
    samples[:8000] = 0
    samples[30000:, 2] = 0
    with pytest.warns(UserWarning, match="channel 3"):
        audio, _ = run_stream(Separator(RING, 22050, directions=[(20, 0)]), [scale * samples])
    assert compute_snr_db(audio[1][40000:] / scale, image[40000:, 0]) > 8


def test_invalid_block_loses_nothing():
    separator = Separator(RING, 16000)
    separator.push(add_noise(np.zeros((100, 4))))
    for block in (np.full((100, 4), np.nan), np.zeros((100, 3))):
        with pytest.raises(InputError):
            separator.push(block)
    assert separator.flush().sample_count == 100
