"""Gives torch.distributed the ranks of the MPI job, so that it needs no address or port."""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import functools
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from mpi4py import MPI
from mpi4py.run import set_abort_status
from torch.distributed.rendezvous import _rendezvous_handlers

from .._library import sixteen_bit_type
from ._group import ProcessGroupSmipc

# Where smipc cannot replace Open MPI's MPI_Comm_create_group, it sends with this tag, and takes
# the program's messages of the same one.
_GROUP_TAG = 32749
_CONNECT_TIMEOUT = timedelta(seconds=60)


def _world() -> MPI.Intracomm:
    if not MPI.Is_initialized():
        MPI.Init_thread()
    return MPI.COMM_WORLD


def _file_store(world: MPI.Intracomm) -> Any:
    """The last rank that lets go of the store removes the file."""
    path = None
    if world.rank == 0:
        descriptor, path = tempfile.mkstemp(prefix="smipc-torch-")
        os.close(descriptor)
    return dist.FileStore(world.bcast(path), world.size)


def _network_store(world: MPI.Intracomm) -> Any:
    connect = functools.partial(dist.TCPStore, timeout=_CONNECT_TIMEOUT, wait_for_workers=False)
    if world.rank != 0:
        return connect(*world.bcast(None))
    host = os.environ.get("MASTER_ADDR") or socket.gethostname()
    store = connect(host, 0, is_master=True)
    world.bcast((host, store.port))
    return store


def _store(world: MPI.Intracomm) -> Any:
    """smipc needs none, but a group of another back end finds its peers through it."""
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    is_one_node = node.size == world.size
    node.Free()
    return _file_store(world) if is_one_node else _network_store(world)


def replace_default_rendezvous() -> None:
    """MPI steps in only where PyTorch's own would fail for want of a variable."""
    original = _rendezvous_handlers["env"]

    def rendezvous(url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
        has_address = all(map(os.environ.get, ("MASTER_ADDR", "MASTER_PORT")))
        has_rank = all(f"{n.lower()}=" in url or os.environ.get(n) for n in ("RANK", "WORLD_SIZE"))
        if has_address and has_rank:
            yield from original(url, **options)
        else:
            world = _world()
            yield _store(world), world.rank, world.size

    _rendezvous_handlers["env"] = rendezvous


@functools.cache
def _end_job_on_exception() -> None:
    """Otherwise the rank would wait in MPI_Finalize for peers that wait for it."""
    original = sys.excepthook

    def hook(*error: Any) -> None:
        set_abort_status(1)
        original(*error)

    sys.excepthook = hook


def create_group(options: Any, _: object) -> ProcessGroupSmipc:
    """Only the group's own ranks call this."""
    world = _world()
    sixteen_bit_type("bfloat16")  # raises under another PML
    _end_job_on_exception()
    ranks = list(options.global_ranks_in_group)
    rank, size = (
        (dist.get_rank(), dist.get_world_size())
        if ranks
        else (options.group_rank, options.group_size)
    )
    if (rank, size) != (world.rank, world.size):
        raise RuntimeError(
            f"this process is rank {rank} of {size} for PyTorch, but {world.rank} of {world.size} "
            "for MPI. Start the job with smipc-run, and give init_process_group no rank"
        )
    everyone = world.Get_group()
    members = everyone.Incl(ranks or range(size))
    try:
        return ProcessGroupSmipc(world.Create_group(members, _GROUP_TAG), options.store)
    finally:
        members.Free()
        everyone.Free()
