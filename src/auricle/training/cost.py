"""The inference cost of a planned network."""

import math

import torch
from torch.utils.flop_counter import FlopCounterMode

from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.training.batches import Batch
from auricle.training.plan import Plan


def count_gflops(plan: Plan) -> float:
    """Return the GFLOPs of convolutions and matrix products per second of audio; a multiply-add is two.

    The result is NaN for Pinna, whose cost depends on the array.
    """
    network = plan.spec.build(plan.config)
    frames = plan.spec.window_frames or 8
    if plan.spec.objective == "map":
        return math.nan
    features = Batch.from_clips([plan.train[0].crop(0, frames, plan.per_frame)]).features
    # The counter cannot see inside oneDNN's fused recurrent layers.
    with (
        FlopCounterMode(display=False) as counter,
        torch.no_grad(),
        torch.backends.mkldnn.flags(False, allow_tf32=None),
    ):
        network.eval()(features)
    return counter.get_total_flops() / 1e9 * FRAMES_PER_SECOND / frames
