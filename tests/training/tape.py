"""A stand-in for CUDA graphs that works on a CPU.

Like a graph, a replay runs no Python of the step: it repeats the recorded operations on the very
tensors that they had, with the very scalars. And like a capture, recording fails where the host
would wait for the card or send it data.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_WAITING_OPERATIONS = {
    "_local_scalar_dense",  # .item(), float() and any `if` on a tensor
    "is_nonzero",
    "equal",
    "nonzero",
    "masked_select",
    "_linalg_check_errors",
    "_linalg_eigh",
}
_TRANSFERS = {torch.Tensor.cpu, torch.Tensor.numpy, torch.Tensor.tolist, torch.tensor}


def _pinned(values):
    """The same memory, under a shape that later operations cannot change."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach(), values)


class _NoTransfers(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in _TRANSFERS:
            raise RuntimeError(f"{function.__name__} would synchronise")
        return function(*args, **(kwargs or {}))


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.entries = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        masks = name.startswith("index") and any(
            getattr(leaf, "dtype", None) == torch.bool for leaf in tree_leaves(args[1:])
        )
        if name in _WAITING_OPERATIONS or masks:
            raise RuntimeError(f"{name} would synchronise")
        given = _pinned((args, kwargs))
        result = operation(*args, **kwargs)
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.entries.append((operation, *given, tree_leaves(_pinned(result))))
        return result


class TapeRecorder:
    def __init__(self):
        self.owner, self._tapes, self.replays = None, [], 0

    def record(self, work):
        work()
        with _NoTransfers(), _Tape() as tape:
            work()
        self._tapes.append(tape)

        @torch.no_grad()
        def replay():
            assert tape in self._tapes, "a recording was replayed after its end"
            self.replays += 1
            for operation, args, kwargs, places in tape.entries:
                results = tree_leaves(operation(*args, **kwargs))
                for place, result in zip(places, results, strict=True):
                    if place is not None and place.data_ptr() != result.data_ptr():
                        place.copy_(result)

        return replay

    def clear(self):
        self._tapes.clear()
