"""One rank of a job of four, in which each kind of parallelism has to follow a run in a single process.

usage: training.py [DEVICE [BACKEND]]
"""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

DEVICE = torch.device(sys.argv[1] if sys.argv[1:] else "cpu")
RANKS, WIDTH, BATCH, STEPS = 4, 24, 16, 4
loss_of = nn.functional.mse_loss


def make_model():
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(WIDTH, 64), nn.Tanh(), nn.Linear(64, WIDTH)) for _ in range(RANKS)]
    return nn.Sequential(*blocks).to(DEVICE)


def train(model, step):
    """Returns the parameters. `step(inputs, targets)` computes the gradients."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in torch.randn(STEPS, 2, BATCH, WIDTH, generator=torch.Generator().manual_seed(1)).to(DEVICE):
        optimizer.zero_grad()
        step(*batch)
        optimizer.step()
    return [each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()]


def train_on_part(model, part=0, parts=1):
    return train(model, lambda x, y: loss_of(model(x.chunk(parts)[part]), y.chunk(parts)[part]).backward())


def split_layers(model, mesh):
    for block in model:
        parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return model


def shard(model, mesh):
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def ddp(model, rank):
    return train_on_part(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.01), rank, RANKS)


def fsdp2(model, rank):
    return train_on_part(shard(model, init_device_mesh(DEVICE.type, (RANKS,))), rank, RANKS)


def tensor_parallel(model, rank):
    return train_on_part(split_layers(model, init_device_mesh(DEVICE.type, (RANKS,))))


def fsdp2_over_tensor_parallel(model, rank):
    mesh = init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("data", "tensor"))
    return train_on_part(shard(split_layers(model, mesh["tensor"]), mesh["data"]), rank // 2, 2)


def pipeline(model, rank):
    schedule = Schedule1F1B(PipelineStage(model[rank], rank, RANKS, DEVICE), 4, loss_fn=loss_of)
    return train(model[rank], lambda x, y: schedule.step(*([x] if rank == 0 else []), target=y))


def main():
    torch.set_num_threads(1)
    dist.init_process_group(sys.argv[2] if sys.argv[2:] else "tutti")
    rank, start = dist.get_rank(), make_model()
    alone = copy.deepcopy(start)
    train_on_part(alone)
    assert not torch.allclose(alone[0][0].weight, start[0][0].weight, atol=1e-4)
    for parallelism in (ddp, fsdp2, tensor_parallel, fsdp2_over_tensor_parallel, pipeline):
        expected = list((alone[rank] if parallelism is pipeline else alone).parameters())
        torch.testing.assert_close(parallelism(copy.deepcopy(start), rank), expected, rtol=1e-4, atol=1e-6)
        dist.barrier()
        if rank == 0:
            print(f"{parallelism.__name__} follows", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
