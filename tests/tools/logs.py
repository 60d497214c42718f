"""Works on recorded logs for recording.c and replay.c, from their documented formats alone.

usage: logs.py calls LOG... | timeline FILE | rccl | skew LOG SECONDS | damage LOG | write SCRIPT...
"""

from __future__ import annotations

import json
import random
import struct
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

INCIDENTAL = ("time", "thread", "serial", "stream", "timed", "captured", "queued", "reached")


def events_of(path: str) -> list[dict[str, Any]]:
    text = subprocess.run(["tutti", "trace", "--json", path], check=True, capture_output=True).stdout
    return [json.loads(line) for line in text.decode().splitlines()[1:]]


def calls_of(path: str) -> dict[str, list[Any]]:
    """What each rank of each communicator ran. A group is a list."""
    ranks: dict[int, str] = {}
    calls: dict[str, list[Any]] = defaultdict(list)
    groups: dict[int, list[dict[str, Any]]] = defaultdict(list)
    depths: Counter[int] = Counter()
    for event in events_of(path):
        name, thread = event["event"], event["thread"]
        if name == "created":
            ranks[event["comm"]] = f"{event['comm']}: rank {event['rank']} of {event['ranks']}"
        if name == "ncclCommSplit":
            calls[ranks[event["parent"]]].append([name, event["color"], event["key"]])
        if "type" in event and (event.get("reached") or not (event.get("captured") or event.get("queued"))):
            groups[thread].append({key: event[key] for key in event if key not in INCIDENTAL})
        depths[thread] += (name == "ncclGroupStart") - (name in ("ncclGroupEnd", "ncclGroupSimulateEnd"))
        if depths[thread] == 0:
            group = groups.pop(thread, [])
            for comm in {call["comm"] for call in group if name != "ncclGroupSimulateEnd"}:
                calls[ranks[comm]].append([call | {"comm": 0} for call in group if call["comm"] == comm])
    return calls


def print_calls(*paths: str) -> None:
    ranks = (item for path in paths for item in calls_of(path).items())
    for rank, calls in sorted((rank.partition(":")[2], repr(calls)) for rank, calls in ranks):
        print(rank, calls.replace("], [", "],\n["))


def print_timeline(path: str) -> None:
    """Each track's name and slices, which must not overlap."""
    events = json.loads(Path(path).read_text(encoding="utf-8"))["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    for track, name in sorted(names.items(), key=lambda item: str(item[1])):
        slices = sorted(
            (each["ts"], each["dur"]) for each in events if each["ph"] == "X" and each["tid"] == track
        )
        assert all(a[0] + a[1] <= b[0] + 1e-4 for a, b in pairwise(slices)), name
        print(ascii(name), len(slices))


def write_rccl() -> None:
    """Three ranks, of which the last comes late to each allreduce, and the first two then split off."""
    for rank in range(3):
        data = bytearray()

        def add(
            code: int, ms: float, comm: int = 0x7000, rank: int = rank, data: bytearray = data, **given: int
        ) -> None:
            fields = {
                "captured": 0,
                "send": 0x100,
                "recv": 0x9000,
                "count": 0,
                "root": 0,
                "ranks": 3,
                "id": 0,
            } | given
            data += struct.pack(
                "<4idQ2iQ5Q3Q4i2Q2iQ",
                *(100 + rank, 200 + rank, rank, 0, 1.7e12 + ms, 0, fields["captured"], code, 0),
                *(fields["send"], fields["recv"], 0, 0, 0, 0, 0, fields["count"]),
                *(7, 0, fields["root"], fields["ranks"], comm, 0x50, 0, rank, fields["id"]),
            )

        add(18, 0, comm=0, id=0xABCDEF0123456789)
        add(17, 1, id=0xABCDEF0123456789, root=rank)
        for step in range(10):
            add(4, 10 + 10 * step + 8 * (rank == 2), count=256)
        add(4, 110, count=5, captured=1)
        add(12, 111, count=3, send=0x9000, root=1)
        add(0, 111, count=3, send=0x9000, root=1)
        add(9, 112)
        data += struct.pack("<12Q", *[rank + 1] * 3, 0, 8, 16, 1, 2, 3, 0, 8, 16)
        add(13, 113, comm=0)
        add(6, 113, count=6, root=(rank + 1) % 3)
        add(7, 113, count=6, root=(rank + 2) % 3)
        add(14, 113, comm=0)
        add(21, 114, comm=0x8000 * (rank < 2), id=0x7000, ranks=0 if rank < 2 else -1)
        if rank < 2:
            add(2, 115, comm=0x8000, count=4, ranks=2)
        add(23, 116)
        Path(f"rccl.{100 + rank}.node.bin").write_bytes(data)


def skew(path: str, seconds: str) -> None:
    """Moves a binary log to another machine, whose clock is off."""
    data = bytearray(Path(path).read_bytes())
    struct.pack_into("<q", data, 48, struct.unpack_from("<q", data, 48)[0] + int(seconds))
    data[64] ^= 1
    Path(path).write_bytes(data)


def write(*scripts: str) -> None:
    """Writes log.0 and so on, of processes that were killed. A script is `EVENT KEY=VALUE...; EVENT...`."""
    usual = {"comm": 1, "type": "float32", "op": "sum", "count": 1, "device": -1, "host": "node"}
    for pid, script in enumerate(scripts):
        lines: list[dict[str, Any]] = [{"format": "tutti-log", "version": 1}]
        for time, words in enumerate(map(str.split, f"process pid={pid};{script}".split(";"))):
            given = dict(word.split("=") for word in words[1:])
            lines.append(
                usual | {"event": words[0], "time": time, "rank": pid, "ranks": len(scripts)} | given
            )
        Path(f"log.{pid}").write_text("".join(json.dumps(line) + "\n" for line in lines))


def damage(path: str) -> None:
    """Whatever is done to a log, it is read, or refused with its name and a place."""
    chance, whole, refused = random.Random(8), Path(path).read_bytes(), 0
    for _ in range(60):
        data = bytearray(whole[: chance.randrange(1, 2 * len(whole))])
        for _ in range(chance.randrange(3)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0xFF, chance.randrange(256)])
        Path("damaged").write_bytes(data)
        ended = subprocess.run(
            ["tutti", "trace", "-l", "-t", "out", "damaged"], check=False, capture_output=True
        )
        assert ended.returncode == 0 or (
            ended.returncode == 1
            and ended.stderr.startswith(b"tutti: damaged: ")
            and b"byte " in ended.stderr
        ), ended
        refused += ended.returncode
    assert refused > 0


if __name__ == "__main__":
    commands: dict[str, Any] = {
        "calls": print_calls,
        "timeline": print_timeline,
        "rccl": write_rccl,
        "skew": skew,
        "damage": damage,
        "write": write,
    }
    commands[sys.argv[1]](*sys.argv[2:])
