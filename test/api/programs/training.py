"""DDP, FSDP and tensor parallelism on four ranks, against one model that sees all the data."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable

from common import WORLD, need, run
from process_group import device, dist, rank, size, torch

nn = torch.nn
WIDTH, STEPS = 64, 3
generator = torch.Generator().manual_seed(1)
DATA = torch.randn(STEPS, size, 8, WIDTH, generator=generator).to(device)


def new_model(seed: int = 0) -> nn.Module:
    torch.manual_seed(seed)
    layers = nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, WIDTH)
    return nn.Sequential(*layers).to(device)


def train(model: nn.Module, batches: torch.Tensor) -> nn.Module:
    for batch in batches:
        model.zero_grad()
        model(batch).float().square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(parameter.grad, alpha=4)
    return model


def require_trained(parameters: Iterable[torch.Tensor], tolerance: float = 1e-5) -> None:
    found = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in parameters]
    expected = list(train(new_model(), DATA).parameters())
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)
    # The tolerance would not hide gradients that were left unsummed.
    alone = train(new_model(), DATA[:, rank])
    assert (next(alone.parameters()) - expected[0]).abs().max() > 4 * tolerance


def mesh(*shape: int, names: tuple[str, ...] | None = None) -> object:
    meshes = need("torch.distributed.device_mesh")
    return meshes.init_device_mesh(device.type, shape, mesh_dim_names=names)


def ddp() -> None:
    """Each rank starts from weights of its own, which DDP replaces by rank 0's."""
    views = {"gradient_as_bucket_view": True, "bucket_cap_mb": 0.01}
    for options in ({}, views, {"find_unused_parameters": True}):
        model = nn.parallel.DistributedDataParallel(new_model(rank), **options)
        require_trained(train(model, DATA[:, rank]).parameters())


def ddp_with_a_hook() -> None:
    hooks = need("torch.distributed.algorithms.ddp_comm_hooks.default_hooks")
    model = nn.parallel.DistributedDataParallel(new_model())
    model.register_comm_hook(None, hooks.fp16_compress_hook)
    require_trained(train(model, DATA[:, rank]).parameters(), 1e-3)


def fsdp() -> None:
    fsdp = need("torch.distributed.fsdp")
    policy = fsdp.wrap.ModuleWrapPolicy([nn.Linear])
    model = fsdp.FullyShardedDataParallel(new_model(), auto_wrap_policy=policy, device_id=device)
    train(model, DATA[:, rank])
    with fsdp.FullyShardedDataParallel.summon_full_params(model):
        require_trained(model.parameters())


def sharded(**options: object) -> nn.Module:
    model = new_model()
    for module in (model[0], model[2], model):
        need("torch.distributed.fsdp").fully_shard(module, **options)
    return train(model, DATA[:, rank])


def fsdp2() -> None:
    require_trained(sharded(mesh=mesh(size)).parameters())


def fsdp2_in_bfloat16_on_two_axes() -> None:
    policy = need("torch.distributed.fsdp").MixedPrecisionPolicy(torch.bfloat16)
    grid = mesh(2, size // 2, names=("replicate", "shard"))
    require_trained(sharded(mesh=grid, mp_policy=policy).parameters(), 2e-3)


def tensor_parallel() -> None:
    parallel = need("torch.distributed.tensor.parallel")
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    model = parallel.parallelize_module(new_model(), mesh(size), plan)
    require_trained(train(model, DATA).parameters())


def compiled() -> None:
    model = nn.parallel.DistributedDataParallel(new_model())
    require_trained(train(torch.compile(model, backend="aot_eager"), DATA[:, rank]).parameters())


def checkpoint() -> None:
    checkpoints = need("torch.distributed.checkpoint")
    trained, fresh = sharded(mesh=mesh(size)), new_model()
    with tempfile.TemporaryDirectory() as own:
        folder = WORLD.bcast(own)
        checkpoints.save(trained.state_dict(), checkpoint_id=folder)
        checkpoints.load(fresh.state_dict(), checkpoint_id=folder)
        dist.barrier()
    require_trained(fresh.parameters())


TESTS = [
    ddp,
    ddp_with_a_hook,
    fsdp,
    fsdp2,
    fsdp2_in_bfloat16_on_two_axes,
    tensor_parallel,
    compiled,
    checkpoint,
]

if __name__ == "__main__":
    run(*TESTS, dist.destroy_process_group)
