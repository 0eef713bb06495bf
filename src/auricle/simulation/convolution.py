"""Convolution with fixed and time-varying impulse responses."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from auricle.arraytypes import FloatArray


def convolve_and_sum(signals: FloatArray, responses: FloatArray, lead: int) -> FloatArray:
    """Convolve each signal with its responses, and sum over the signals.

    Args:
        signals: Shape (n, samples).
        responses: Shape (n, channels, taps).
        lead: Delay of the responses in samples, which is removed.

    Returns:
        Shape (channels, samples).
    """
    sample_count = signals.shape[1]
    responses = responses[..., : sample_count + lead]
    size = fft.next_fast_len(sample_count + max(responses.shape[2] - lead, lead), real=True)
    spectra = fft.rfft(responses, size)
    spectra *= fft.rfft(signals, size)[:, None]
    return fft.irfft(spectra[0] if len(spectra) == 1 else spectra.sum(axis=0), size)[
        :, lead : lead + sample_count
    ]


def convolve_time_varying(
    signal: FloatArray, get_response: Callable[[float], FloatArray], hop: int, lead: int
) -> FloatArray:
    """Convolve with responses that are sampled periodically and crossfaded.

    Args:
        signal: Shape (samples,).
        get_response: Maps the elapsed fraction of the signal to a response, shape (channels, taps).
        hop: Samples between responses.
        lead: Delay of the responses in samples, which is removed.

    Returns:
        Shape (channels, samples).
    """
    knot_count = -(-len(signal) // hop) + 1
    padded = np.pad(signal, (hop, knot_count * hop - len(signal)))
    fade = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
    output = None
    for knot in range(knot_count):
        response = get_response(min(knot * hop / len(signal), 1))
        length = 2 * hop + response.shape[1]
        size = fft.next_fast_len(length, real=True)
        if output is None:
            output = np.zeros((len(response), knot_count * hop + length), np.float32)
        segment_spectrum = fft.rfft(padded[knot * hop : (knot + 2) * hop] * fade, size)
        output[:, knot * hop : knot * hop + length] += fft.irfft(
            fft.rfft(response, size) * segment_spectrum, size
        )[:, :length]
    assert output is not None
    return output[:, hop + lead : hop + lead + len(signal)]
