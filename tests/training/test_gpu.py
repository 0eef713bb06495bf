"""Every network gives the same loss and gradient on a GPU as on the CPU."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

from auricle.nn.registry import NETWORK_SPECS
from auricle.training.batches import Batch
from auricle.training.objectives import create_objective
from auricle.training.plan import TrainingRequest, make_plan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def compute_loss_and_gradient(objective, batch, device, bf16=False):
    objective.to(device).zero_grad()
    with torch.autocast(device, torch.bfloat16, bf16):
        loss, _ = objective([batch.to(device)])
    loss.backward()
    return loss.item(), torch.cat([tensor.grad.flatten().cpu() for tensor in objective.parameters()])


@pytest.mark.parametrize("name", [tensor.name for tensor in NETWORK_SPECS])
def test_loss_and_gradient(name):
    torch.manual_seed(0)
    plan = make_plan(TrainingRequest(name, overrides={"schedule.causal_share": 0, "recipe.seconds": 1}))
    clip = plan.train[1]
    batch = Batch.from_clips(
        [clip.crop(start, plan.spec.window_frames or 3, plan.per_frame) for start in (0, 4)]
    )
    objective = create_objective(plan.spec, plan.spec.build(plan.config), plan.schedule, plan.input, batch)
    for layer in objective.modules():  # cuDNN's recurrent layers have a backward pass only in training mode.
        layer.training = isinstance(layer, torch.nn.RNNBase)
    loss, gradient = compute_loss_and_gradient(objective, batch, "cpu")
    for bf16, tolerance in ((False, 0.002), (True, 0.05)):
        gpu_loss, gpu_gradient = compute_loss_and_gradient(objective, batch, "cuda", bf16)
        assert gpu_loss == pytest.approx(loss, rel=tolerance)
        assert cosine_similarity(gpu_gradient, gradient, 0) > 1 - tolerance
