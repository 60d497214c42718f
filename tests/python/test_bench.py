"""The benchmark that sweeps torch.distributed."""

import csv

from programs import SOURCE, run, tutti_run

CELLS = ["reduce-scatterv 1000 bfloat16 max unaligned", "gather 1 uint8 non-blocking", "ping-pong 100 uint8"]


def test_times_each_cell_beside_gloo_and_a_floor(tmp_path):
    (tmp_path / "cells").write_text("\n".join(CELLS))
    lines = run(*tutti_run(2), SOURCE / "bench/torch_cells.py", "cpu", "0", tmp_path / "cells").splitlines()
    facts = {line.split()[1] for line in lines if line.startswith("# ")}
    assert facts == {"init_ms:", "destroy_ms:", "peer_init_ms:", "peer_destroy_ms:"}
    rows = list(csv.DictReader(line for line in lines if line.count(",") == 6))
    assert [f"{row['operation']} {row['size']} {row['traits']}" for row in rows] == CELLS
    assert all(float(row[column]) > 0 for row in rows for column in ("tutti_us", "peer_us", "floor_us"))
