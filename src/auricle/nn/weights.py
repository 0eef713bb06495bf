"""Network weights in safetensors: matrices in half precision, other tensors unchanged."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from auricle.errors import InputError
from auricle.nn.network import Network


def serialize_weights(network: nn.Module) -> bytes:
    """Return the content of the weights file for `network`."""
    return save({name: _to_storage_dtype(tensor) for name, tensor in network.state_dict().items()})


def _to_storage_dtype(tensor: Tensor) -> Tensor:
    return (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()


@torch.no_grad()
def load_weights(network: Network, path: Path) -> None:
    """Load the weights at `path` into `network`, which may be wider or deeper than the stored one.

    Narrower tensors fill the leading corner of each layer, so the network initially computes the same
    function. Additional channels keep their random initialization but are disconnected, and additional
    residual layers start at zero.

    Raises:
        InputError: The file is invalid or its shapes are incompatible.
    """
    try:
        stored = load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} does not hold weights ({error})") from None
    current = network.state_dict()
    stored = {
        name: 0 * tensor for name, tensor in current.items() if name.startswith(network.residual)
    } | stored
    for name in sorted(current.keys() | stored.keys()):
        fits = _fits_within if name.startswith(network.growable) else Tensor.is_same_size
        if name not in current or name not in stored or not fits(stored[name], current[name]):
            raise InputError(f"{path} does not fit this network, first at {name}; keep its sizes")
        source, target = torch.atleast_1d(stored[name], current[name])
        target[: len(source)] = 0
        target[tuple(slice(size) for size in source.shape)] = source


def _fits_within(stored: Tensor, current: Tensor) -> bool:
    return stored.shape[2:] == current.shape[2:] and all(a <= b for a, b in zip(stored.shape, current.shape))
