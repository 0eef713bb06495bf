import pytest
import torch
from torch.nn import functional

from auricle.nn.layers import complex
from auricle.nn.models.mf_amnet import Config, MfAmnet


@pytest.fixture(autouse=True)
def set_seed():
    torch.manual_seed(0)


def as_complex(tensor, axis=1):
    return torch.complex(*tensor.unflatten(axis, (-1, 2)).unbind(axis + 1))


def randomize_bias(layer):
    layer.requires_grad_(False).bias.normal_()
    return layer, as_complex(layer.weight), as_complex(layer.bias, 0)


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("shuffle", [False, True])
def test_convolution_matches_complex_arithmetic(kernel, shuffle):
    layer, weight, bias = randomize_bias(complex.Convolution(3, 6, kernel, shuffle))
    maps = torch.randn(2, 6, 5, 7)
    expected = functional.conv2d(as_complex(maps), weight, bias, padding="same")
    torch.testing.assert_close(
        as_complex(layer(maps)), expected[:, [0, 3, 1, 4, 2, 5]] if shuffle else expected
    )


def test_linear_after_pooling_and_flattening():
    layer, weight, bias = randomize_bias(complex.Linear(3 * 2 * 2, 5))
    maps = torch.randn(2, 6, 4, 4)
    pooled = as_complex(maps).view(2, 3, 2, 2, 2, 2).mean((3, 5))
    expected = pooled.permute(0, 2, 3, 1).flatten(1) @ weight.T + bias
    torch.testing.assert_close(as_complex(layer(complex.flatten_maps(complex.AvgPool(2)(maps)))), expected)


def test_dropout_drops_both_parts_together():
    layer = complex.Dropout(0.25)
    maps = torch.randn(20, 8, 50)
    ratios = as_complex(layer(maps)) / as_complex(maps)
    assert ratios.real.round(decimals=3).unique().tolist() == pytest.approx([0, 1.333])
    assert ratios.imag.abs().max() < 1e-5
    assert ratios.real.mean() == pytest.approx(1, abs=0.05)
    assert torch.equal(layer.eval()(maps), maps)


def test_batch_norm_output_is_circular_with_unit_power():
    layer = complex.BatchNorm(3, momentum=1)
    maps = (torch.tensor([[3.0, 1], [2, 1]]) @ torch.randn(8, 3, 2, 40) + 5).view(8, 6, 4, 10)
    normed = as_complex(layer(maps))
    for moment, value in ((normed, 0), (normed * normed.conj(), 1), (normed * normed, 0)):
        assert (moment.mean((0, 2, 3)) - value).abs().max() < 1e-3
    torch.testing.assert_close(as_complex(layer.eval()(maps[:1])), normed[:1])


def test_mf_amnet_parameter_count_grows_with_each_ablation_step():
    steps = ["attention_mask", "multi_scale", "channel_attention", "residual"]
    networks = [MfAmnet(Config(tracks=1, **dict.fromkeys(steps[count:], False))) for count in range(5)]
    sizes = [sum(parameter.numel() for parameter in network.parameters()) for network in networks]
    assert sizes == sorted(set(sizes))
    # The head has no imaginary bias, and the dense layer has an additional shared term.
    assert sizes[-1] == 2_078_182 - 3 + 2 * 129 * 128
    assert {network(torch.randn(1, 32, 109, 16, 2)).shape for network in networks} == {(1, 1, 1, 3)}


def test_mf_amnet_is_invariant_to_level_and_source_phase():
    network = MfAmnet(Config(channels=(4, 8), width=8))
    harmonics = torch.randn(1, 32, 109, 16, dtype=torch.cfloat)
    expected = network(torch.view_as_real(harmonics))
    for gain in (1e-7, 1e5):
        scaled = gain * harmonics * torch.exp(6j * torch.rand(1, 32, 109, 1))
        torch.testing.assert_close(network(torch.view_as_real(scaled)), expected, atol=1e-4, rtol=0)
    assert network(torch.zeros(1, 32, 109, 16, 2)).isfinite().all()
