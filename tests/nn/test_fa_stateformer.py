from dataclasses import replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from auricle import InputError
from auricle.nn.layers.conformer import RelativeAttention, apply_time_shift
from auricle.nn.layers.sequences import pool_sequence
from auricle.nn.models.fa_stateformer import Config, FaStateformer
from auricle.nn.weights import load_weights, serialize_weights

CONFORMER = {"unit": "conformer", "units": 4, "bands": 1, "width": 128, "kernel": 31, "shift": False}
SMALL = Config(channels=(4, 8), bands=4, width=16, units=1)


@pytest.mark.parametrize(
    ("changes", "millions"),
    [
        ({}, 2.2),
        ({"bands": 1, "width": 128, "phase": "raw"}, 2.2),
        ({"time_attention": False, "frequency_attention": False}, 1.6),
        ({"time_attention": False}, 1.9),
        ({"frequency_attention": False}, 1.9),
        ({"unit": "seconformer"}, 2.0),
        ({**CONFORMER, "first_ratio": 0.5, "last_ratio": 4}, 2.4),
        ({**CONFORMER, "first_ratio": 4, "last_ratio": 0.5}, 2.4),
        ({**CONFORMER, "first_ratio": 0.5, "last_ratio": 0.5}, 1.9),
        ({"shift": False, "kernel": 31}, 2.2),
    ],
)
def test_variants_have_the_published_size(changes, millions):
    network = FaStateformer(Config(**changes))
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(
        millions * 1e6, rel=0.05
    )
    assert network(torch.randn(1, 13, 256, 2, 2)).shape == (1, 2, 2, 3)


def test_flop_count_matches_the_paper():
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        FaStateformer(Config()).eval()(torch.randn(1, 125, 256, 2, 2))
    assert counter.get_total_flops() / 2 == pytest.approx(4.7e9, rel=0.05)


@pytest.mark.parametrize("phase", ["raw", "relative"])
def test_output_is_level_invariant_and_finite_for_silence(phase):
    network = FaStateformer(replace(SMALL, phase=phase)).eval()
    spectra = torch.randn(1, 25, 256, 2, 2)
    for gain in (1e-8, 1e6):
        torch.testing.assert_close(network(gain * spectra), network(spectra), atol=1e-4, rtol=0)
    assert network(0 * spectra).isfinite().all()


def test_time_shift_delays_half_of_the_channels():
    pulse = torch.zeros(1, 41, 16)
    pulse[:, 20] = 1
    delays = apply_time_shift(pulse, 15)[0].argmax(0) - 20
    assert delays.tolist() == [0] * 8 + [15, 15, -15, -15, 7, 7, -7, -7]


def test_attention_matches_transformer_xl():
    torch.manual_seed(0)
    layer = RelativeAttention(8, 1, 0).requires_grad_(False)
    sequence = torch.randn(1, 5, 8)
    layer.content_bias.normal_(), layer.position_bias.normal_()
    query, key, value = layer.project(layer.norm(sequence[0])).chunk(3, -1)
    scores = torch.zeros(5, 5)
    for i in range(5):
        for j in range(5):
            angles = (i - j) / 1e4 ** (torch.arange(4) / 4)
            position = layer.position(torch.cat([angles.sin(), angles.cos()]))
            scores[i, j] = (query[i] + layer.content_bias) @ key[j] + (
                query[i] + layer.position_bias
            ) @ position
    torch.testing.assert_close(layer(sequence)[0], layer.merge((scores / 8**0.5).softmax(1) @ value))


def test_pooling_averages_fractional_steps():
    steps = torch.randn(1, 25, 3)
    expected = steps.repeat_interleave(4, 1).view(1, 4, 25, 3).mean(2)
    torch.testing.assert_close(pool_sequence(steps, 4, 6.25), expected)


def test_wider_network_initially_computes_the_same_output(tmp_path):
    torch.manual_seed(0)
    path = tmp_path / "weights"
    spectra = torch.randn(2, 25, 256, 2, 2)
    narrow = FaStateformer(SMALL)
    wide = FaStateformer(replace(SMALL, channels=(7, 16)))
    narrow(spectra)
    path.write_bytes(serialize_weights(narrow))
    load_weights(narrow, path), load_weights(wide, path)
    torch.testing.assert_close(wide.eval()(spectra), narrow.eval()(spectra))
    wide(spectra).sum().backward()
    assert wide.embed.weight.grad[:, 32:].abs().sum() > 0
    for other in ({"channels": (2, 8)}, {"width": 32}, {"units": 2}):
        with pytest.raises(InputError, match="does not fit"):
            load_weights(FaStateformer(replace(SMALL, **other)), path)
