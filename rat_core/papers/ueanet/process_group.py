"""The processes that train together: this one alone, or all that `torchrun` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from rat_core.errors import InputError
from rat_core.training.devices import training_device

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ProcessGroup:
    """This process's device and rank among `size` processes."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that reports and writes."""
        return self.rank == 0

    def map(self, work: Callable[[list[Item]], list[Result]], items: list[Item]) -> list[Result]:
        """Each process does its part of the items, and all get every result, in order."""
        if self.size == 1:
            return work(items)
        parts: list[Any] = [None] * self.size
        distributed.all_gather_object(parts, work(items[self.rank :: self.size]))
        return [parts[index % self.size][index // self.size] for index in range(len(items))]

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        if self.size == 1:
            return module
        # Some timm backbones keep the stages that come after the last one in use.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def broadcast_buffers(self, module: nn.Module) -> None:
        """Give every process the main one's batch statistics, which otherwise drift apart."""
        for buffer in module.buffers() if self.size > 1 else ():
            distributed.broadcast(buffer, 0)


@contextmanager
def open_process_group(device_name: str) -> Iterator[ProcessGroup]:
    """Join the group. Under `torchrun`, the device "cuda" means each process's own GPU."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if size > 1 and device_name.startswith("cuda"):
        if device_name != "cuda":
            raise InputError(f"under torchrun each process has a GPU: say cuda, not {device_name}")
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    with training_device(device_name, threads=torch.get_num_threads()) as device:
        if size == 1:
            yield ProcessGroup(device)
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield ProcessGroup(device, distributed.get_rank(), size)
            distributed.barrier()  # none is done until the main process has written the model
        finally:
            distributed.destroy_process_group()
