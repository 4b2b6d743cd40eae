"""Importing this module adds the back end "smipc" to torch.distributed."""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import torch.distributed as dist

from ._group import ProcessGroupSmipc
from ._startup import create_group, replace_default_rendezvous

__all__ = ["ProcessGroupSmipc"]

dist.Backend.register_backend("smipc", create_group, extended_api=True, devices=["cpu", "cuda"])
replace_default_rendezvous()
