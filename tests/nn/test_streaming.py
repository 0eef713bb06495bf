import numpy as np
import pytest
import torch
from scipy import signal

from auricle.nn.layers.streaming import StreamState, linear_scan


def test_linear_scan_matches_a_first_order_filter_across_calls():
    inputs = torch.randn(2, 20, 3, 4, generator=torch.manual_seed(0))
    parts = []
    state = StreamState()
    for part in inputs.split([7, 1, 12], 1):
        state = StreamState(state.outputs, batch_size=2)
        frames = part.flatten(0, 1)
        parts.append(state.continue_scan(torch.full_like(frames, 0.8), frames).view_as(part))
    np.testing.assert_allclose(torch.cat(parts, 1), signal.lfilter([1], [1, -0.8], inputs, axis=1), atol=1e-5)


@pytest.mark.parametrize("reverse", [False, True])
def test_linear_scan_gradient(reverse):
    torch.manual_seed(0)
    inputs = [torch.rand(rows, 2, 3, dtype=torch.double, requires_grad=True) for rows in (10, 10, 2)]
    assert torch.autograd.gradcheck(linear_scan, [*inputs, reverse])
