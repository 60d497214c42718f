"""Runs a function in a process for each rank. They are forks of this one, which has done the imports."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from multiprocessing.connection import wait

FORK = multiprocessing.get_context("fork")


class Job:
    """What a rank knows. `meet` is a barrier that does not use Tutti."""

    def __init__(self, size, folder):
        self.rank, self.size, self.folder = None, size, folder
        self.meet = FORK.Barrier(size).wait


def _be_rank(body, job, rank):
    job.rank = rank
    status = 0
    try:
        body(job)
    except BaseException:
        print(f"rank {rank}: {traceback.format_exc()}", file=sys.stderr)
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def fork_ranks(size, body, killed=(), seconds=120):
    """Fails unless `body(job)` returns on every rank, but for those that are to be `killed`."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(size, folder)
        left = {rank: FORK.Process(target=_be_rank, args=(body, job, rank)) for rank in range(size)}
        deadline = time.monotonic() + seconds
        try:
            for process in left.values():
                process.start()
            while left:
                ended = wait([process.sentinel for process in left.values()], deadline - time.monotonic())
                assert ended, f"ranks {list(left)} hang"
                for rank in [rank for rank, process in left.items() if process.sentinel in ended]:
                    left[rank].join()
                    status = left.pop(rank).exitcode
                    assert status == (-signal.SIGKILL if rank in killed else 0), f"rank {rank} gave {status}"
        finally:
            for process in left.values():
                process.kill()
                process.join()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def press_ctrl_c_soon():
    """The timer's thread needs the GIL, so it fires only if the wait has released that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
