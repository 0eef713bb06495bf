"""The training loop, for every network and any number of devices."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.errors import InputError
from auricle.model_store import WEIGHTS_FILE
from auricle.nn.weights import load_weights
from auricle.training import outputs
from auricle.training.batches import Batch, BatchStream
from auricle.training.budget import Budget
from auricle.training.checkpoints import save_checkpoint
from auricle.training.clips import Clip
from auricle.training.hardware import Hardware
from auricle.training.history import History, ValidationRecord
from auricle.training.losses import compute_worst_errors_deg
from auricle.training.objectives import create_objective
from auricle.training.optimizers import create_optimizers
from auricle.training.plan import Plan

_logger = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_S = 30.0
_VALIDATION_COUNT = 12  # With linear decay. Other schedules validate once per epoch.
_VALID_CLIPS_PER_MINUTE = 4
_VALID_CLIPS_PER_AUDIO_HOUR = 64
_CACHE_FILL_FRACTION = 0.08  # Maximum fraction of the time budget spent on filling the clip cache.
_SAMPLED_CLIPS = 8  # Clips used to estimate time and memory per clip.


class Trainer:
    """A training run, which resumes from the checkpoint in its directory if there is one.

    Args:
        plan: The network, data and training configuration.
        output_directory: Receives the checkpoint, the curves and the model.
        budget: Ends the run before its epochs do.
        hardware: The computing resources.
    """

    def __init__(self, plan: Plan, output_directory: Path, budget: Budget, hardware: Hardware) -> None:
        self.plan = plan
        self.output_directory = output_directory
        self.hardware = hardware
        self._budget = budget
        saved = outputs.load_resumable_state(output_directory, plan)
        self.history = History(**saved["history"]) if saved else History()

        torch.manual_seed(plan.request.seed)
        self.network = plan.spec.build(plan.config).to(memory_format=torch.channels_last)
        if plan.init:  # Also when resuming, because the objective may refer to the initial network.
            load_weights(self.network, plan.init.directory / WEIGHTS_FILE)
        clip = plan.train[0]  # An invalid recipe fails here, before anything is written.
        self._example = Batch.from_clips([clip.crop(0, plan.spec.window_frames or 9, True)])
        self._objective = create_objective(plan.spec, self.network, plan.schedule, plan.input, self._example)
        self._batch_norms = [module for module in self.network.modules() if hasattr(module, "running_mean")]

        self.fabric = hardware.launch()
        self.fabric.to_device(self._objective)
        self._optimizers = create_optimizers(self._objective, plan.schedule, hardware.dtype)
        if saved:
            self._objective.load_state_dict(saved["objective"])
            for optimizer, state in zip(self._optimizers, saved["optimisers"]):
                optimizer.load_state_dict(state)
        self._crops_per_step = plan.schedule.batch * self.fabric.world_size
        self._epoch_steps = max(
            len(plan.train) * plan.train.frames / plan.crop_frames / self._crops_per_step, 1
        )
        affordable_count = 4 + min(
            _VALID_CLIPS_PER_MINUTE * budget.wall_s / 60, _VALID_CLIPS_PER_AUDIO_HOUR * budget.audio_s / 3600
        )
        count = min(plan.schedule.valid_clips, len(plan.valid), affordable_count)
        self._valid_count = saved["valid_count"] if saved else int(count)
        self._valid_clips: list[Clip] = []

    def run(
        self, on_progress: Callable[[float], None], on_validation: Callable[[ValidationRecord], None]
    ) -> None:
        """Call `fit`, then write the model directory."""
        self.fit(on_progress, on_validation)
        if self.fabric.is_global_zero:
            outputs.write_model(self.output_directory, self.plan, self.history, self._example, self.hardware)

    def fit(
        self, on_progress: Callable[[float], None], on_validation: Callable[[ValidationRecord], None]
    ) -> None:
        """Train until the budget is exhausted.

        Args:
            on_progress: Called with each increment of the consumed fraction of the budget.
            on_validation: Called with each validation record.
        """
        history = self.history
        fabric = self.fabric
        if self.hardware.compile:
            self.network.compile_slow_parts()
        objective = fabric.setup_module(self._objective, _reapply_compile=False)
        torch.manual_seed(hash((self.plan.request.seed, fabric.global_rank, history.step)))
        self._save()
        history.progress = self._compute_progress()
        on_progress(history.progress)
        batches = self._generate_batches()
        started = time.monotonic() - history.seconds
        saved_s = history.seconds
        while history.progress < 1:
            self._train_step(objective, next(batches))
            # All devices use rank 0's clock, so that they validate and stop at the same step.
            history.seconds = fabric.broadcast(time.monotonic() - started)
            previous_progress = history.progress
            history.progress = self._compute_progress()
            if validating := self._is_validation_due(previous_progress):
                self._validate()
                on_validation(history.points[-1])
                history.progress = self._compute_progress()
            if validating or history.seconds - saved_s > _CHECKPOINT_INTERVAL_S:
                self._save()
                saved_s = history.seconds
            on_progress(history.progress - previous_progress)
        if history.steps_since_validation:  # Resumed with an exhausted budget.
            self._validate()
            self._save()

    def _train_step(self, objective: torch.nn.Module, batch: list[Batch]) -> None:
        history = self.history
        schedule = self.plan.schedule
        # Freeze the batch-norm statistics late in the run, because those of small batches are noisy.
        for norm in self._batch_norms:
            norm.train(history.progress < 1 - schedule.settled_share)
        with self.hardware.autocast():
            loss, plain_loss = objective(batch)
        self.fabric.backward(loss)
        gradient_norm = torch.nn.utils.clip_grad_norm_(
            self._objective.parameters(), schedule.max_gradient_norm or math.inf, foreach=True
        )
        factor = history.compute_rate_factor(schedule)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = factor * optimizer.param_groups[0]["peak"]
            optimizer.step()
            optimizer.zero_grad()
        if not gradient_norm.isfinite():  # Checked last, because reading the value synchronizes the GPU.
            raise InputError("training diverged; start again with a lower schedule.adam_rate and muon_rate")
        history.step += 1
        history.audio_s += self._crops_per_step * self.plan.crop_frames / FRAMES_PER_SECOND
        history.loss_sum += plain_loss.item()

    def _generate_batches(self) -> Iterator[list[Batch]]:
        plan = self.plan
        hardware = self.hardware
        fabric = self.fabric
        cache_count = hardware.local_devices * max(hardware.workers, 1)
        started = time.monotonic()
        sampled_clips = [plan.train[index % len(plan.train)] for index in range(_SAMPLED_CLIPS)]
        seconds_per_clip = (time.monotonic() - started) / len(sampled_clips)
        frame_bytes = sum(clip.nbytes for clip in sampled_clips) / sum(
            len(clip.targets) for clip in sampled_clips
        )
        memory_limit = hardware.memory_gb * 1e9 / (frame_bytes * plan.train.frames) / cache_count
        cache_size = max(
            int(min(memory_limit, _CACHE_FILL_FRACTION * self._budget.wall_s / seconds_per_clip)),
            plan.schedule.batch,
        )
        batches = BatchStream(plan, cache_size, fabric.global_rank, fabric.world_size, self.history.step)
        # Workers of a fork server would outlive a killed parent.
        loader = DataLoader(
            batches,
            None,
            num_workers=hardware.workers,
            pin_memory=hardware.on_gpu,
            multiprocessing_context="spawn" if hardware.workers else None,
        )
        for batch in loader:
            if isinstance(batch, InputError):
                raise batch
            yield fabric.to_device(batch)

    def _compute_progress(self) -> float:
        if self.history.has_stalled(self.plan.schedule.patience):
            return 1
        steps = self.plan.schedule.epochs * self._epoch_steps
        history = self.history
        budget = self._budget
        return min(
            max(history.step / steps, history.seconds / budget.wall_s, history.audio_s / budget.audio_s), 1
        )

    def _is_validation_due(self, previous_progress: float) -> bool:
        history = self.history
        if self.plan.schedule.decay != "linear":
            return history.progress == 1 or history.steps_since_validation >= self._epoch_steps
        return int(history.progress * _VALIDATION_COUNT) > int(previous_progress * _VALIDATION_COUNT)

    @torch.no_grad()
    def validate_clip(self, clip: Clip) -> torch.Tensor:
        """Evaluate `clip` in crops of the training length, as `locate` runs the network.

        Returns:
            Six sums: crops, loss, frames with a source, and hits within 5, 10 and 15 degrees.
        """
        plan = self.plan
        sums = torch.zeros(6, device=self.fabric.device)
        self.network.eval()
        for start in range(0, max(len(clip.targets) - plan.crop_frames, 0) + 1, plan.crop_frames):
            batch = self.fabric.to_device(
                Batch.from_clips([clip.crop(start, plan.crop_frames, plan.per_frame)])
            )
            with torch.compiler.set_stance("force_eager"), self.hardware.autocast():
                loss, vectors = self._objective.validate_batch(batch)
            errors = compute_worst_errors_deg(vectors, batch.targets)
            hits = [(errors <= limit).sum().item() for limit in (5, 10, 15)]
            sums += sums.new_tensor([1, loss.item(), len(errors), *hits])
        self.network.train()
        return sums

    def _validate(self) -> None:
        plan = self.plan
        history = self.history
        fabric = self.fabric
        indices = np.linspace(0, len(plan.valid), self._valid_count, False, dtype=int)[
            fabric.global_rank :: fabric.world_size
        ]
        self._valid_clips = self._valid_clips or [plan.valid[index] for index in indices.tolist()]
        sums = sum(map(self.validate_clip, self._valid_clips), torch.zeros(6, device=fabric.device))
        totals: Any = fabric.all_reduce(sums, reduce_op="sum")
        crop_count, loss, frames, *hits = totals.tolist()
        counters = history.step, history.seconds / 60, history.audio_s / 3600
        losses = history.loss_sum / history.steps_since_validation, loss / crop_count
        history.points.append(
            ValidationRecord(*counters, *losses, *(100 * count / max(frames, 1) for count in hits))
        )
        history.loss_sum = 0.0
        if history.best is history.points[-1]:
            history.best_weights = {
                name: tensor.cpu().clone() for name, tensor in self.network.state_dict().items()
            }

    def _save(self) -> None:
        if self.fabric.is_global_zero:
            self.output_directory.mkdir(parents=True, exist_ok=True)
            state = {
                "identity": self.plan.identity,
                "implied_overrides": self.plan.implied_overrides,
                "array": self.plan.train.array_description,
                "history": vars(self.history),
                "valid_count": self._valid_count,
                "objective": self._objective.state_dict(),
                "optimisers": [optimizer.state_dict() for optimizer in self._optimizers],
            }
            _logger.debug("saving the checkpoint of step %d", self.history.step)
            save_checkpoint(self.output_directory, state)
            if not self.history.steps_since_validation:  # The curves change only at a validation.
                outputs.write_curves(self.output_directory, self.history.points)
