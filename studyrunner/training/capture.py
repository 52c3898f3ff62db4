"""Replays a training step as a CUDA graph, once it has been checked against the eager step."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], None]  # (indices, noise)
Recorder = Callable[[Callable[[], None]], Callable[[], None]]
_TOLERANCE = 0.05  # of the change that a step makes to each tensor; cuDNN's sums are unordered


def record_cuda(work: Callable[[], None]) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):  # lets cuDNN choose its kernels, which cannot be captured
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        work()
    return graph.replay


class CapturedStep:
    """`state` lists every tensor that `step` changes. Each batch size gets its own graph."""

    def __init__(self, step: Step, state: list[Tensor], record: Recorder = record_cuda) -> None:
        self._step, self._state, self._record = step, state, record
        self._graphs: dict[int, tuple[Tensor, Tensor, Callable[[], None]]] = {}
        self.refusal: str | None = None

    def __call__(self, indices: Tensor, noise: Tensor) -> None:
        if self.refusal is None and len(indices) not in self._graphs:
            self.refusal = self._capture(indices.clone(), noise.clone())
        if self.refusal:
            self._step(indices, noise)
            return
        fixed_indices, fixed_noise, replay = self._graphs[len(indices)]
        fixed_indices.copy_(indices)
        fixed_noise.copy_(noise)
        replay()

    def _capture(self, indices: Tensor, noise: Tensor) -> str | None:
        before = [tensor.detach().clone() for tensor in self._state]

        def outcome(work: Callable[[], None]) -> list[Tensor]:
            self._restore(before)
            work()
            return [tensor.detach().clone() for tensor in self._state]

        try:
            replay = self._record(lambda: self._step(indices, noise))
            # Other inputs than were recorded, to show that the graph reads them afresh.
            indices[: len(indices) // 4] = indices[-1].clone()
            noise.neg_()
            captured, eager = outcome(replay), outcome(lambda: self._step(indices, noise))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            return f"the step cannot be captured ({str(error).splitlines()[0]})"
        finally:
            self._restore(before)
        for old, got, wanted in zip(before, captured, eager, strict=True):
            if (
                not (got - wanted).float().norm()
                <= _TOLERANCE * (wanted - old).float().norm() + 1e-12
            ):
                return "the captured step differs from the eager one"
        self._graphs[len(indices)] = indices, noise, replay
        return None

    @torch.no_grad()
    def _restore(self, values: list[Tensor]) -> None:
        for parameter in self._state:
            parameter.grad = None
        torch._foreach_copy_(self._state, values)
