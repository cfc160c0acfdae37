"""Accelerate: its `backward`."""

from caulk.flow.operation import before, handler
from caulk.libraries.torch.training import backward, before_backward

before("accelerate.Accelerator.backward")(before_backward)
handler("accelerate.Accelerator.backward")(backward)
