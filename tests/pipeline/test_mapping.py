"""The spatial spectrum."""

import numpy as np
import pytest
import soundfile
from PIL import Image
from waves import (
    RING,
    SPEED,
    TETRAHEDRON,
    add_noise,
    make_bursts,
    make_ring,
    render_plane_wave,
    to_unit_vector,
)

from auricle import InputError, compute_spatial_spectrum
from auricle.methods.classical import steered_power
from auricle.methods.registry import list_classical_methods


@pytest.mark.parametrize("max_table_entries", [0, 10**8])
def test_srp_phat_map_equals_the_formula(max_table_entries, monkeypatch):
    monkeypatch.setattr(steered_power, "_MAX_TABLE_ENTRIES", max_table_entries)
    samples = add_noise(render_plane_wave(make_bursts(0.5), TETRAHEDRON, 70, 20), 0.01)
    directions = to_unit_vector(np.arange(0, 360, 10), 20)
    spectrum = compute_spatial_spectrum(
        samples, TETRAHEDRON, sample_rate=16000, method="srp-phat", directions=directions
    )
    differences = np.pad(np.diff(samples, axis=0, prepend=samples[:1]), ((176, 0), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(differences, 256, axis=0)[::80]
    bins = np.arange(4, 119)
    phases = np.exp(1j * np.angle(np.fft.rfft(windows * np.hanning(257)[:-1])[..., bins]))
    steering = np.exp(-2j * np.pi * 62.5 * bins * (directions @ TETRAHEDRON.T / SPEED)[..., None])
    power = np.abs(np.einsum("tmf,dmf->tdf", phases, steering) / 4) ** 2
    np.testing.assert_allclose(spectrum.values, power.reshape(5, 20, 36, -1).mean(axis=(1, 3)), atol=1e-4)


@pytest.mark.parametrize("method", ["pinna", *list_classical_methods()])
def test_every_map_peaks_at_the_source_while_it_sounds(method):
    positions = make_ring(8, 0.6) if method == "near-field" else RING
    samples = add_noise(render_plane_wave(np.pad(make_bursts(1), (16000, 0)), positions, -120, 30))
    spectrum = compute_spatial_spectrum(samples, positions, sample_rate=16000, method=method)
    assert spectrum.values.shape == (20, len(spectrum.directions))
    np.testing.assert_allclose(spectrum.time_s, np.arange(0.05, 2, 0.1))
    best = spectrum.values[11:].mean(axis=0).argmax()
    assert spectrum.directions[best] @ to_unit_vector(-120, 30) > np.cos(np.radians(8))
    assert spectrum.values[11:, best].mean() > 1.5 * spectrum.values[:8, best].mean()


def test_network_without_a_map_is_refused():
    with pytest.raises(InputError, match="no map"):
        compute_spatial_spectrum(np.zeros((1600, 2)), "pair:0.08", sample_rate=16000, method="fa-stateformer")


def test_command_writes_arrays_pictures_and_an_overlay_in_the_right_corner(run_cli):
    # The array is in the y-z plane and faces +x, so a source towards +y and +z is at the top left.
    positions = make_ring(8, 0.1)[:, [2, 0, 1]]
    np.savetxt("array.csv", positions, delimiter=",")
    soundfile.write("a.wav", add_noise(render_plane_wave(make_bursts(1), positions, 20, 12)), 16000)
    Image.new("RGB", (400, 300), "white").save("view.jpg")
    command = "locate", "a.wav", "--array", "array.csv", "--method", "srp-phat", "--map"
    assert run_cli(*command, "map.npz", "--start", 0.5)[0] == run_cli(*command, "map.svg")[0] == 0
    with np.load("map.npz") as arrays:
        assert (arrays["time_s"][0], arrays["values"].shape) == (0.55, (5, len(arrays["directions"])))
    assert run_cli(*command, "map.png", "--photo", "view.jpg")[0] == 0
    pixels = np.array(Image.open("map.png").convert("RGB"), float)
    row, column = np.argwhere(np.ptp(pixels, axis=2) > 60).mean(axis=0) / pixels.shape[:2]
    assert (row, column) == pytest.approx((0.33, 0.28), abs=0.06)
    assert "overwritten" in run_cli(*command, "view.jpg", "--photo", "view.jpg")[2]
