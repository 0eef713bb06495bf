import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from auricle.nn.layers.mamba import Mamba
from auricle.nn.layers.scan import chunked_scan, selective_scan


def run_reference_scan(step, values, rates, input_matrix, output_matrix):
    state = 0
    outputs = []
    for t in range(step.shape[1]):
        state = torch.exp(step[:, t, None] * rates) * state + input_matrix[:, t, :, None] * values[:, t, None]
        outputs.append((output_matrix[:, t, :, None] * state).sum(1))
    return torch.stack(outputs, 1)


def make_operands(batch, time, channels, states, scale=1.0):
    generator = torch.Generator().manual_seed(time)
    step = scale * torch.rand(batch, time, channels, generator=generator)
    rates = -4 * torch.rand(states, channels, generator=generator)
    values, input_matrix, output_matrix = (
        torch.randn(batch, time, size, generator=generator) for size in (channels, states, states)
    )
    return step, values, rates, input_matrix, output_matrix


def compute_output_and_gradients(scan, inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    out = scan(*inputs)
    weights = torch.arange(out.numel()).sin().view(out.shape).to(out)
    return [tensor.detach().cpu().double() for tensor in (out, *torch.autograd.grad(out, inputs, weights))]


def assert_matches_reference(scan, inputs):
    expected = compute_output_and_gradients(run_reference_scan, [tensor.cpu().double() for tensor in inputs])
    for actual, reference in zip(compute_output_and_gradients(scan, inputs), expected, strict=True):
        torch.testing.assert_close(actual, reference, rtol=0, atol=1e-4 * float(reference.abs().max()) + 1e-6)


@pytest.mark.parametrize("scan", [selective_scan, chunked_scan])
@given(
    batch=st.integers(1, 3),
    time=st.integers(1, 100),
    channels=st.integers(1, 37),
    states=st.integers(1, 16),
    scale=st.sampled_from([0.001, 1.0, 200.0]),
)
def test_output_and_gradients_match_the_reference(scan, batch, time, channels, states, scale):
    assert_matches_reference(scan, make_operands(batch, time, channels, states, scale))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_scan_matches_the_reference():
    assert_matches_reference(selective_scan, [tensor.cuda() for tensor in make_operands(2, 77, 24, 16)])


@pytest.mark.parametrize("forget_gate", [False, True])
def test_mamba_is_causal(forget_gate):
    torch.manual_seed(0)
    block = Mamba(16, forget_gate)
    sequence = torch.randn(1, 30, 16)
    perturbed = sequence.clone()
    perturbed[:, 20] += 1
    differences = (block(perturbed) - block(sequence)).abs().amax(2)[0].detach().numpy()
    assert np.array_equal(differences > 0, np.arange(30) >= 20)


def test_closed_gate_passes_input_only_in_mamba_plus():
    sequence = torch.rand(1, 9, 16) + 1
    for forget_gate in (False, True):
        block = Mamba(16, forget_gate).requires_grad_(False)
        block.widen.weight[32:] = -10
        inner = torch.nn.functional.silu(block.convolution(block.widen(sequence)[..., :32]))
        torch.testing.assert_close(block(sequence), block.narrow(inner) * forget_gate)
