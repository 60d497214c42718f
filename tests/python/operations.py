"""Every operation of torch.distributed, on seeded tensors, and its comparison with Gloo's.

Values are small integers, so each type holds every result exactly and the order of a sum does not matter.
"""

import itertools
import os
import random

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

SEED = int(os.environ.get("TUTTI_TEST_SEED", "1"))

INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
# Gloo cannot reduce these, so it gets the same values in the wider type.
WIDENED = {
    **dict.fromkeys([torch.int16, torch.uint16, torch.uint32, torch.uint64], torch.int64),
    **dict.fromkeys([torch.float8_e4m3fn, torch.float8_e5m2], torch.float32),
}
TYPES = [torch.bool, *INTEGERS, *FLOATS, *COMPLEX, *WIDENED]


def operators_of(dtype):
    if dtype.is_complex:
        return [ReduceOp.SUM, ReduceOp.AVG]
    ordinary = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    return ordinary + (
        [ReduceOp.AVG] if dtype.is_floating_point else [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
    )


class Case:
    """Two cases with one seed make the same choices, and on one rank the same tensors."""

    def __init__(self, seed, group, dtype, op, held_as, device="cpu"):
        self.group, self.dtype, self.op, self.held_as, self.device = group, dtype, op, held_as, device
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self.is_gloo = dist.get_backend(group) == "gloo"
        self.shared, self.own = random.Random(seed), random.Random(f"{seed} {self.rank}")
        self.root = self.shared.randrange(self.size)
        self.rows = self.shared.choice([0, 1, 2, 5, 33, 700] * 3 + [30_000])
        self.is_async = self.shared.random() < 0.5

    def tensor(self, rows=None):
        """Gloo's are contiguous, since some of its operations take that for granted."""
        generator = torch.Generator().manual_seed(self.own.getrandbits(32))
        shape = (self.rows if rows is None else rows, 3)
        values = torch.randint(-2 if self.dtype.is_signed else 0, 3, (2, *shape), generator=generator)
        values = values[0] + 1j * values[1] if self.dtype.is_complex else values[0]
        dense = values.to(self.dtype).to(self.device, self.held_as)
        layout = self.own.choice(["dense", "dense", "transposed", "spaced"])
        if self.is_gloo or layout == "dense":
            return dense
        spread = (
            dense.new_empty(shape[::-1]).t()
            if layout == "transposed"
            else dense.new_empty((*shape, 2))[..., 1]
        )
        return spread.copy_(dense)

    def tensors(self):
        return [self.tensor() for _ in range(self.size)]

    def whole(self):
        return self.tensor(self.rows * self.size)

    def call(self, function, *arguments, **options):
        work = function(*arguments, group=self.group, async_op=self.is_async, **options)
        if self.is_async:
            work.wait()


def all_reduce(case):
    case.call(dist.all_reduce, tensor := case.tensor(), case.op)
    return [tensor]


def all_reduce_coalesced(case):
    case.call(dist.all_reduce_coalesced, tensors := [case.tensor(), case.tensor(4)], case.op)
    return tensors


def reduce(case):
    case.call(dist.reduce, tensor := case.tensor(), group_dst=case.root, op=case.op)
    return [tensor] if case.rank == case.root else []


def reduce_scatter(case):
    rows = [case.rows + case.shared.randrange(2) for _ in range(case.size)]
    output, inputs = case.tensor(rows[case.rank]), [case.tensor(count) for count in rows]
    case.call(dist.reduce_scatter, output, inputs, case.op)
    return [output]


def reduce_scatter_tensor(case):
    case.call(dist.reduce_scatter_tensor, output := case.tensor(), case.whole(), case.op)
    return [output]


def reduce_scatter_coalesced(case):
    outputs, inputs = [case.tensor(), case.tensor(2)], [case.whole(), case.tensor(2 * case.size)]
    with dist._coalescing_manager(case.group):
        for output, whole in zip(outputs, inputs, strict=True):
            dist.reduce_scatter_tensor(output, whole, case.op, case.group)
    return outputs


def broadcast(case):
    case.call(dist.broadcast, tensor := case.tensor(), group_src=case.root)
    return [tensor]


def all_gather(case):
    case.call(dist.all_gather, outputs := case.tensors(), case.tensor())
    return outputs


def all_gather_uneven(case):
    rows = [case.shared.choice([0, 3, case.rows]) for _ in range(case.size)]
    outputs, own = [case.tensor(count) for count in rows], case.tensor(rows[case.rank])
    if case.is_gloo:  # it has no such form
        outputs[case.rank] = own
        for root, output in enumerate(outputs):
            case.call(dist.broadcast, output, group_src=root)
    else:
        case.call(dist.all_gather, outputs, own)
    return outputs


def all_gather_into_tensor(case):
    case.call(dist.all_gather_into_tensor, output := case.whole(), case.tensor())
    return [output]


def all_gather_into_tensor_coalesced(case):
    outputs, inputs = [case.whole(), case.tensor(2 * case.size)], [case.tensor(), case.tensor(2)]
    with dist._coalescing_manager(case.group):
        for output, part in zip(outputs, inputs, strict=True):
            dist.all_gather_into_tensor(output, part, case.group)
    return outputs


def all_gather_coalesced(case):
    outputs = [[case.tensor(), case.tensor(2)] for _ in range(case.size)]
    case.call(dist.all_gather_coalesced, outputs, [case.tensor(), case.tensor(2)])
    return list(itertools.chain(*outputs))


def gather(case):
    outputs = case.tensors() if case.rank == case.root else None
    view = torch.view_as_real if case.is_gloo and case.dtype.is_complex else lambda tensor: tensor
    case.call(dist.gather, view(case.tensor()), outputs and list(map(view, outputs)), group_dst=case.root)
    return outputs or []


def scatter(case):
    inputs = case.tensors() if case.rank == case.root else None
    case.call(dist.scatter, output := case.tensor(), inputs, group_src=case.root)
    return [output]


def all_to_all_single(case):
    case.call(dist.all_to_all_single, output := case.whole(), case.whole())
    return [output]


def uneven_rows(case):
    """What this rank receives from each, and sends to each."""
    rows = [[case.shared.choice([0, 1, case.rows]) for _ in range(case.size)] for _ in range(case.size)]
    return [sent[case.rank] for sent in rows], rows[case.rank]


def all_to_all_single_uneven(case):
    received, sent = uneven_rows(case)
    case.call(
        dist.all_to_all_single, output := case.tensor(sum(received)), case.tensor(sum(sent)), received, sent
    )
    return [output]


def all_to_all(case):
    received, sent = uneven_rows(case)
    outputs, inputs = [case.tensor(count) for count in received], [case.tensor(count) for count in sent]
    if case.is_gloo:  # its list form is even, in the releases that have one
        case.call(dist.all_to_all_single, output := torch.cat(outputs), torch.cat(inputs), received, sent)
        return output.split(received)
    case.call(dist.all_to_all, outputs, inputs)
    return outputs


def send_and_receive(case):
    """Round a ring, with the receives in the other order."""
    after, before = (case.rank + 1) % case.size, (case.rank - 1) % case.size
    outputs = [case.tensor(), case.tensor(7)]
    works = [
        dist.isend(case.tensor(), group=case.group, group_dst=after, tag=1),
        dist.isend(case.tensor(7), group=case.group, group_dst=after, tag=2),
        dist.irecv(outputs[1], group=case.group, tag=2),
        dist.irecv(outputs[0], group=case.group, group_src=before, tag=1),
    ]
    for work in works:
        work.wait()
    assert works[2]._source_rank() == before
    dist.barrier(case.group)
    return outputs


REDUCTIONS = [
    all_reduce,
    all_reduce_coalesced,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    reduce_scatter_coalesced,
]
COPIES = [
    *(broadcast, gather, scatter, all_to_all, all_to_all_single, all_to_all_single_uneven, send_and_receive),
    *(
        all_gather,
        all_gather_uneven,
        all_gather_coalesced,
        all_gather_into_tensor,
        all_gather_into_tensor_coalesced,
    ),
]


def compare_with_gloo(operation, gloo, device="cpu", types=TYPES):
    for dtype in types:
        for op in operators_of(dtype) if operation in REDUCTIONS else [None] * 3:
            seed = f"{SEED} {operation.__name__} {dtype} {op} {next(_serial)}"
            ours = operation(Case(seed, dist.group.WORLD, dtype, op, dtype, device))
            theirs = operation(Case(seed, gloo, dtype, op, WIDENED.get(dtype, dtype)))
            for own, other in zip(ours, theirs, strict=True):
                wide = torch.complex128 if dtype.is_complex else torch.float64
                # Gloo leaves a sum of bools as a count in each byte.
                expected = other.view(torch.uint8) != 0 if dtype == torch.bool else other.to(dtype)
                # It divides complex numbers by another formula.
                tolerance = torch.finfo(dtype).eps if dtype.is_complex and op is ReduceOp.AVG else 0
                torch.testing.assert_close(
                    own.cpu().to(wide),
                    expected.to(wide),
                    rtol=tolerance,
                    atol=0,
                    msg=f"case {seed}: {{}}".format,
                )


_serial = itertools.count()
