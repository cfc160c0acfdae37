"""Accelerate: its `backward`."""

from caulk.tracer.adapters.torch.training import backward
from caulk.tracer.flow.operation import handler

handler("accelerate.Accelerator.backward")(backward)
