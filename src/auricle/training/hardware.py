"""The devices, precision and workers of a training run."""

import logging
import os
from dataclasses import dataclass

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment

from auricle.errors import InputError


@dataclass(frozen=True)
class Hardware:
    """The computing resources of a run.

    Attributes:
        threads: CPU cores per machine, shared by all of its devices.
        devices: GPUs or CPU processes per machine. None means all GPUs, or one process.
        nodes: Number of machines.
        cpu: Whether to ignore any GPU.
        compile: Whether to use `torch.compile`.
        memory_gb: Size of the clip cache per machine.
    """

    threads: int
    devices: int | None = None
    nodes: int = 1
    cpu: bool = False
    compile: bool = False
    memory_gb: float = 4

    @property
    def on_gpu(self) -> bool:
        """Whether training uses CUDA."""
        return not self.cpu and torch.cuda.is_available()

    @property
    def local_devices(self) -> int:
        """Number of devices on this machine."""
        return self.devices or (torch.cuda.device_count() if self.on_gpu else 1)

    @property
    def cores_per_device(self) -> int:
        """CPU cores per device."""
        return max(self.threads // self.local_devices, 1)

    @property
    def workers(self) -> int:
        """Data-loader processes per device. With 0, the training process builds the batches."""
        return self.cores_per_device - 1 if self.on_gpu else self.cores_per_device // 4

    @property
    def dtype(self) -> torch.dtype:
        """The compute type: bf16 only with native support, because emulation is slower than float32."""
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.on_gpu
            else torch.cpu._is_avx512_bf16_supported()
        )
        return torch.bfloat16 if native else torch.float32

    def autocast(self) -> torch.autocast:
        """Return the autocast context. Fabric's mixed precision would also round the steering inputs."""
        return torch.autocast("cuda" if self.on_gpu else "cpu", torch.bfloat16, self.dtype == torch.bfloat16)

    def launch(self) -> Fabric:
        """Start Fabric. With several devices, this re-runs the command once per additional device."""
        if self.on_gpu and self.local_devices > torch.cuda.device_count():
            raise InputError(f"this machine has {torch.cuda.device_count()} GPUs; lower --devices")
        for name in ("lightning.fabric", "lightning.pytorch"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # In a batch job, Fabric expects srun to have started one task per device, and starts none itself.
        is_single_slurm_task = (
            SLURMEnvironment.detect() and os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1"
        )
        fabric = Fabric(
            accelerator="cuda" if self.on_gpu else "cpu",
            strategy="ddp" if self.local_devices * self.nodes > 1 else "auto",
            devices=self.local_devices,
            num_nodes=self.nodes,
            plugins=LightningEnvironment() if is_single_slurm_task else None,
        )
        fabric.launch()
        torch.set_num_threads(max(self.cores_per_device - self.workers, 1))
        return fabric

    def describe(self) -> str:
        """Return the devices and precision as text for users."""
        machines = f"{self.nodes} x " if self.nodes > 1 else ""
        device_text = (
            f"{self.local_devices} {torch.cuda.get_device_name()}"
            if self.on_gpu
            else f"{self.threads} CPU core{'s' * (self.threads > 1)}"
        )
        return f"{machines}{device_text}, {'bf16' if self.dtype == torch.bfloat16 else 'single precision'}"
