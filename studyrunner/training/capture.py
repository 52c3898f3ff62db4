"""Replays a run's steps from recordings, each first checked against the step itself."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from studyrunner.training.graphs import Recorder, Work

_TOLERANCE = 0.01  # of the change that a step makes to each tensor
_SCATTER = 4  # times the difference between two eager steps, where their sums are unordered


class _RefusedError(Exception):
    pass


class Replayer:
    """`state` lists every tensor that the steps change. `watched` are the objects that they call,
    whose attributes must stay as they are: a recording would go on using the old values.
    """

    def __init__(self, recorder: Recorder, state: list[Tensor], watched: Sequence[object]) -> None:
        self._recorder, self._attributes = recorder, [vars(each) for each in watched]
        own = [v for values in self._attributes for v in values.values() if isinstance(v, Tensor)]
        self._state = state + [tensor for tensor in own if tensor.device == state[0].device]
        self._recordings: dict[Hashable, tuple[list[Tensor], Work]] = {}
        self._mark = object()  # not `self`, which the recorder would keep alive
        self.refusal: str | None = None

    def take_recorder(self) -> None:
        """Ends the recordings of the run before. If that run goes on, it records again."""
        self._recorder.clear()
        self._recorder.owner = self._mark
        self._recordings.clear()

    def run(self, key: Hashable, step: Callable[..., None], *inputs: Tensor) -> None:
        """Does `step(*inputs)`. Calls with one key must launch the same kernels."""
        if self._recorder.owner is not self._mark:
            self.take_recorder()
        if self.refusal is None and key not in self._recordings:
            fixed = [tensor.clone() for tensor in inputs]
            try:
                self._recordings[key] = fixed, self._checked_recording(step, fixed)
            except _RefusedError as error:
                self.refusal = str(error)
                self.take_recorder()
        if self.refusal:
            step(*inputs)
            return
        fixed, replay = self._recordings[key]
        for place, tensor in zip(fixed, inputs, strict=True):
            place.copy_(tensor)
        replay()

    def _checked_recording(self, step: Callable[..., None], inputs: list[Tensor]) -> Work:
        """Leaves the state, the attributes and the random generators as they were."""
        before, attributes = self._copy_of_state(), _outline(self._attributes)
        cards = [self._state[0].device] if self._state[0].is_cuda else []

        def eager() -> None:
            step(*inputs)

        def outcome(work: Work) -> list[Tensor]:
            self._restore(before)
            with torch.random.fork_rng(cards):
                work()
            return self._copy_of_state()

        try:
            with torch.random.fork_rng(cards):
                replay = self._record(eager)
            if not _unchanged(self._attributes, attributes):
                raise _RefusedError("a step changes an attribute of the penalty or the network")
            for tensor in inputs:  # to show that the recording reads them afresh
                tensor[: max(1, len(tensor) // 4)] = tensor[-1].clone()
            wanted = outcome(eager)
            error = _distances(outcome(replay), wanted)
            allowed = _TOLERANCE * _distances(wanted, before)
            if (error > allowed).any():
                allowed += _SCATTER * _distances(outcome(eager), wanted)
            # A diverged run has nothing to compare, and ends with its epoch.
            if (allowed.isfinite() & ~(error <= allowed)).any():
                raise _RefusedError("the recorded step differs from the eager one")
            return replay
        finally:
            self._restore(before)
            for now, outline in zip(self._attributes, attributes, strict=True):
                if not _unchanged(now, outline):
                    now.clear()
                    now.update(outline)

    def _record(self, work: Work) -> Work:
        try:
            return self._recorder.record(work)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            raise _RefusedError(f"the step cannot be recorded ({cause})") from None

    def _copy_of_state(self) -> list[Tensor]:
        return [tensor.detach().clone() for tensor in self._state]

    @torch.no_grad()
    def _restore(self, values: list[Tensor]) -> None:
        for parameter in self._state:
            parameter.grad = None
        torch._foreach_copy_(self._state, values)


def _distances(these: list[Tensor], those: list[Tensor]) -> Tensor:
    differences = torch._foreach_sub([t.float() for t in these], [t.float() for t in those])
    return torch.stack(torch._foreach_norm(differences))


def _outline(value: Any) -> Any:
    """A copy of nested lists and dictionaries, which holds the very same other objects."""
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _outline(entry)) for key, entry in value.items())
    return [_outline(entry) for entry in value] if type(value) is list else value


def _unchanged(now: Any, outline: Any) -> bool:
    if now is outline:
        return True
    if type(now) is not type(outline):
        return False
    if isinstance(now, dict):
        return now.keys() == outline.keys() and all(_unchanged(now[k], outline[k]) for k in now)
    if isinstance(now, list):
        return len(now) == len(outline) and all(map(_unchanged, now, outline))
    return isinstance(now, int | float | str) and now == outline
