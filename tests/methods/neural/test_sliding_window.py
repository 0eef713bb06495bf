"""The runner's window logic, with a fake network that returns frame indices."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auricle import load_array
from auricle.methods.neural import sliding_window
from auricle.methods.protocol import Candidates, EstimatorConfig
from auricle.model_store import Model, ModelDescription


class IndexRunner(sliding_window.SlidingWindowRunner):
    def __init__(self, context, causal):
        model = Model(Path(), ModelDescription(context_frames=context), {})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sliding_window, "open_session", lambda *_: None)
            super().__init__(
                model,
                load_array("pair:0.08"),
                EstimatorConfig(candidate_count=1, band_hz=None, max_frequency_hz=8000, causal=causal),
            )

    def _compute_candidates(self, frames):
        """Return, as the direction, the indices of the frame and of its window's first and last frame."""
        indices = frames[0, :, 0]
        spans = np.stack(np.broadcast_arrays(indices, indices[0], indices[-1]), axis=1)[:, None]
        return Candidates.from_directions(spans, spans[..., 0], spans[..., 0])


def run_windows(total, block, context=40, causal=False):
    method = IndexRunner(context, causal)
    samples = np.tile(np.repeat(np.arange(total, dtype="f"), 1600), (2, 1))
    outputs = [
        method.push(samples[:, 1600 * start : 1600 * (start + block)], final=False)
        for start in range(0, total, block)
    ]
    outputs.append(method.push(samples[:, :0], final=True))
    assert method._buffer.shape[1] <= max(context, 12)
    return np.concatenate([output.directions[:, 0] for output in outputs]).T


@given(total=st.integers(0, 150), block=st.integers(1, 40), context=st.integers(1, 45), causal=st.booleans())
def test_each_frame_is_output_once_for_any_block_size(total, block, context, causal):
    actual = run_windows(total, block, context, causal)
    assert actual[0].tolist() == list(range(total))
    assert np.array_equal(actual, run_windows(total, max(total, 1), context, causal))


@pytest.mark.parametrize("total", [40, 45, 49, 50, 77, 200])
def test_frames_have_two_sided_context_and_short_clips_use_one_window(total):
    frame, first, last = run_windows(total, 32)
    assert (first <= np.maximum(frame - 5, 0)).all()
    assert (last >= np.minimum(frame + 5, total - 1)).all()
    assert (last - first + 1).min() >= 40
    assert (last - first + 1).max() < 50
    assert (len(set(last)) == 1) == (total < 50)


def test_causal_lookahead_is_one_frame():
    frame, _, last = run_windows(30, 1, causal=True)
    assert np.array_equal(last, np.minimum(frame + 1, 29))
