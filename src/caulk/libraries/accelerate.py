"""Accelerate: its `backward`."""

from caulk.flow.operation import handler
from caulk.libraries.torch.training import backward

handler("accelerate.Accelerator.backward")(backward)
