"""A training step and a decoding step on the CPU, each over a given process group."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn import functional


def ddp_step(group: Any) -> Callable[[int], None]:
    """A transformer of 3.2 million parameters, with 64 tokens on each rank."""
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    model = nn.parallel.DistributedDataParallel(
        nn.TransformerEncoder(layer, 4), process_group=group, init_sync=False
    )
    if dist.get_backend(group) == "fake":
        model.register_comm_hook(None, noop_hook)
    optimizer, tokens = torch.optim.SGD(model.parameters(), lr=1e-4), torch.randn(2, 32, 256)

    def step(_: int) -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


def decoder_token(group: Any) -> Callable[[int], None]:
    """One token through 8 layers of width 512, after 128 others. Ranks share out the heads and the hidden
    units, and so each layer has two allreduces."""
    width, head_width, past, ranks = 512, 64, 128, dist.get_world_size(group)
    own_width, own_heads = width // ranks, width // head_width // ranks
    shapes = [(3 * own_width, width), (width, own_width), (4 * own_width, width), (width, 4 * own_width)]
    layers = [
        (
            torch.randn(2, 1, own_heads, past + 1, head_width),
            *(torch.randn(shape) / width for shape in shapes),
        )
        for _ in range(8)
    ]

    def summed(partial: Any) -> Any:
        dist.all_reduce(partial, group=group)
        return partial

    def step(_: int) -> None:
        with torch.inference_mode():
            state = torch.linspace(-1, 1, width)
            for cache, attention_in, attention_out, up, down in layers:
                projected = (attention_in @ functional.rms_norm(state, (width,))).view(3, 1, own_heads, 1, -1)
                cache[..., past:, :] = projected[1:]
                attended = functional.scaled_dot_product_attention(projected[0], cache[0], cache[1])
                state += summed(attention_out @ attended.flatten())
                state += summed(down @ functional.gelu(up @ functional.rms_norm(state, (width,))))

    return step
