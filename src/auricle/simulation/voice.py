"""A synthetic voice, so that the demo and the tests need no recordings."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.simulation import diffuse

_FORMANT_RANGES_HZ = np.array([[300, 800], [900, 2300], [2400, 3000], [3300, 3900]])
_FORMANT_WIDTHS_HZ = np.array([90, 130, 200, 300])


def synthesize_voice(sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return speech-like syllables of a fricative and a vowel, shape (sample_count,), at 16 kHz."""
    edges = np.cumsum(rng.uniform(0.12, 0.3, sample_count // 1900 + 3) * SAMPLE_RATE) - 0.3 * SAMPLE_RATE
    times = np.arange(sample_count)
    position = np.interp(times, edges, np.arange(len(edges)))
    syllable = position.astype(int)
    syllable_phase = position % 1
    loudness = rng.uniform(0.4, 1, len(edges)) * (rng.random(len(edges)) > 0.12)
    fricative_end = rng.choice([0.0, 0.1, 0.3], len(edges))[syllable]

    pitch_hz = rng.uniform(90, 230) * np.interp(times, edges, rng.uniform(0.85, 1.2, len(edges)))
    pulses = np.diff(np.floor(np.cumsum(pitch_hz / SAMPLE_RATE)), prepend=0) * np.sqrt(SAMPLE_RATE / pitch_hz)
    vowel = np.clip((syllable_phase - fricative_end) / 0.08, 0, 1) * np.clip(
        (0.95 - syllable_phase) / 0.35, 0, 1
    )
    fricative = np.clip(syllable_phase / 0.03, 0, 1) * np.clip((fricative_end - syllable_phase) / 0.05, 0, 1)
    noise = rng.standard_normal(sample_count)
    sources = np.stack([vowel * (pulses + 0.1 * noise), fricative * noise]) * loudness[syllable]

    spectra = diffuse.analyze_blocks(sources.astype(np.float32))
    frequencies = diffuse.FREQUENCIES_HZ.astype(np.float32)[:, None]
    blocks = np.arange(spectra.shape[2]) * diffuse.HOP
    formant_scale = rng.uniform(0.9, 1.15)
    envelope = 0.02 / (1 + (frequencies / 5000) ** 2)
    for index, ((low, high), width) in enumerate(zip(_FORMANT_RANGES_HZ, _FORMANT_WIDTHS_HZ)):
        center = formant_scale * np.interp(blocks, edges, rng.uniform(low, high, len(edges)))
        envelope = envelope + 0.5**index / (1 + ((frequencies - center) / width) ** 2)
    shaped = spectra[:, 0] * envelope + spectra[:, 1] * 0.12 * frequencies**2 / (frequencies**2 + 2500**2)
    return diffuse.synthesize_blocks(shaped[:, None].astype(np.complex64), sample_count)[0]
