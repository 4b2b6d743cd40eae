"""The package's test, for two ranks: smipc carries an mpi4py message, and its module works."""

import smipc
from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.rank
if world.sendrecv(world.rank, dest=peer, source=peer) != peer:
    raise SystemExit("the message arrived wrong")
if smipc.counters()["eager_messages"] == 0:
    raise SystemExit("smipc carried no message")
