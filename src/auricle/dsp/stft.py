"""Streaming short-time Fourier transform."""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray


class Stft:
    """Computes one Hann-windowed spectrum per hop. The signal is zero before its start.

    Args:
        size: Window length in samples. Each window ends at the end of its hop.
        hop: Samples between windows.
        channel_count: Number of channels.
    """

    def __init__(self, size: int, hop: int, channel_count: int) -> None:
        self._size = size
        self._hop = hop
        self._window = np.hanning(size + 1)[:-1].astype(np.float32)
        self._buffer = np.zeros((channel_count, size - hop), np.float32)

    def push(self, samples: FloatArray) -> ComplexArray:
        """Transform the next samples, and buffer any incomplete hop.

        Args:
            samples: Shape (channels, samples).

        Returns:
            Spectra, shape (channels, hops, size / 2 + 1).
        """
        stream = np.ascontiguousarray(np.concatenate([self._buffer, samples], axis=1))
        hop_count = (stream.shape[1] - self._size) // self._hop + 1
        self._buffer = stream[:, hop_count * self._hop :]
        if not hop_count:
            return np.zeros((len(stream), 0, self._size // 2 + 1), np.complex64)
        shape = len(stream), hop_count, self._size
        strides = stream.strides[0], self._hop * stream.strides[1], stream.strides[1]
        windows = np.ndarray(shape, stream.dtype, stream, strides=strides)
        # With a `norm`, NumPy computes in single precision, which is several times faster.
        return np.fft.rfft(windows * self._window, norm="ortho")
