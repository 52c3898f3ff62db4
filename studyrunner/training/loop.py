"""The training loop. It can pause after any batch, and go on from a checkpoint to the same bits."""

import math
import time
from collections.abc import Callable, Hashable, Iterator

import torch
from torch import Tensor

from studyrunner.core.families import is_custom
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RECIPES, RunSpec, batch_count
from studyrunner.models.batches import Batches, slices
from studyrunner.models.build import build_for_training
from studyrunner.models.network import Network
from studyrunner.training.best_weights import BestWeights, Measured
from studyrunner.training.capture import Replayer
from studyrunner.training.evaluation import Evaluator
from studyrunner.training.graphs import Recorder, cuda_recorder
from studyrunner.training.optimisers import OPTIMISERS

CURVE = ("mse", "penalty", "nmse")  # per epoch; `nmse` is NaN where it was not measured
_VALIDATIONS = 25
_START_BATCHES = 4  # on which the first weights' loss is measured
_EXPLODED = 100  # training MSE, where the data's variance is 1


class DivergedError(ArithmeticError):
    pass


class Trainer:
    """Without `tuned`, it takes PyTorch's plain layers and records no steps.

    `evaluator` makes what scores a network, where its batches cannot.
    """

    def __init__(
        self,
        spec: RunSpec,
        batches: Batches,
        *,
        tuned: bool = True,
        recorder: Recorder | None = None,
        evaluator: Callable[[Network, ModelSpec], Evaluator] | None = None,
    ) -> None:
        self.spec, self._device = spec, batches.device
        self.network = build_for_training(spec.model, spec.seed, self._device, tuned=tuned)
        self._batches = batches
        self._part = spec.model.part_size(self._device.type)
        self.evaluator = (
            evaluator(self.network, spec.model)
            if evaluator
            else Evaluator(self.network, batches, self._part)
        )
        in_parts = tuned and self._device.type == "cpu"
        self.objective = self.network.objective(spec.model, batches, in_parts=in_parts)
        self._recipe = RECIPES[spec.recipe]
        self._optimiser = OPTIMISERS[self._recipe.optimiser](self.network)
        self.batches_per_epoch = batch_count(len(self.objective.indices), spec.batch_size)
        self.steps = 0
        self.curve = torch.full((spec.epochs, len(CURVE)), torch.nan, dtype=torch.float64)
        self._rate, self._weight = torch.zeros((2,), device=self._device)
        self._sums = torch.zeros(2 + self.network.latent_dim, device=self._device)
        self.kept_epoch: int | None = None
        self._plan: tuple[int, list[tuple[Tensor, Tensor]]] = (-1, [])
        self._best = None
        if self._recipe.undoes_overfitting or spec.model.basis:
            starts_as_pod = spec.model.basis and not spec.settled_epoch
            start = self._measure_start() if starts_as_pod else None
            self._best = BestWeights(self.network, self.curve, start)
        self._replayer = None
        if recorder or (tuned and batches.resident):
            watched = [*self.network.modules(), *self.objective.helpers]
            self._replayer = Replayer(recorder or cuda_recorder(), self._tensors(), watched)
            self._replayer.take_recorder()

    def _measure_start(self) -> Measured:
        first = self._batches_of(0)[:_START_BATCHES]
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            torch.manual_seed(self.spec.seed)  # a user's penalty may draw numbers
            logged = [self.objective.backward(*batch, self._weight)[:2] for batch in first]
        self.network.zero_grad()
        mse, penalty = torch.stack(logged).mean(dim=0).tolist()
        return Measured(mse, penalty, self._validate())

    def _validate(self) -> float:
        nested = self.spec.model.family.nested
        return self.evaluator.nested_nmse() if nested else self.evaluator.nmse()

    def inputs(self, role: int) -> Iterator[Tensor]:
        """What the network takes of a split, a part at a time."""
        indices = self._batches.samples.indices(role)
        return (self._batches.fetch(indices[part])[0] for part in slices(len(indices), self._part))

    @property
    def epoch(self) -> float:
        return self.steps / self.batches_per_epoch

    @property
    def slowdowns(self) -> list[str]:
        """What keeps this run from its full speed on a GPU."""
        refusal = self._replayer and self._replayer.refusal
        found = [
            self._batches.why_not_resident,
            self.network.slowdown,
            refusal and f"it is trained with the eager step, as {refusal}",
        ]
        return [slowdown for slowdown in found if slowdown]

    def _tensors(self) -> list[Tensor]:
        own = [self._sums, self.objective.alive, *self.objective.state]
        return [*self.network.parameters(), *self.network.buffers(), *self._optimiser.state(), *own]

    def _saved(self, steps: Tensor) -> list[Tensor]:
        best = [*self._best.weights, self._best.epoch] if self._best else [torch.tensor(0)]
        return [*self._tensors(), *best, self.curve, steps]

    def state(self) -> dict[str, Tensor]:
        """All that a checkpoint needs: batches and noise follow from the seed and the epoch."""
        tensors = self._saved(torch.tensor(self.steps))
        return {str(i): t.detach().cpu().clone().contiguous() for i, t in enumerate(tensors)}

    @torch.no_grad()
    def load_state(self, state: dict[str, Tensor]) -> None:
        steps = torch.tensor(0)
        for index, tensor in enumerate(self._saved(steps)):
            if state[str(index)].shape != tensor.shape:
                raise ValueError("the checkpoint is that of another run")
            tensor.copy_(state[str(index)])
        self.steps = int(steps)

    def advance(self, until_epoch: int | None = None, seconds: float = math.inf) -> None:
        """Train until that epoch is complete, or until the time is up."""
        deadline = time.monotonic() + seconds
        while self.epoch < (until_epoch or self.spec.epochs):
            epoch, batch = divmod(self.steps, self.batches_per_epoch)
            progress = self.epoch / self.spec.epochs
            self._rate.fill_(self.spec.learning_rate * self._recipe.rate(progress))
            self._weight.fill_(self.spec.weight_at(self.epoch))
            if self.spec.model.factory or is_custom(self.spec.model.model):  # dropout and the like
                torch.manual_seed(self.spec.seed << 32 | self.steps)
            if self.network.training != (learning := progress < self._recipe.statistics_until):
                self.network.train(learning)
            indices, noise = self._batches_of(epoch)[batch]
            self._run((len(indices), learning), self._step, indices, noise)
            self.steps += 1
            if self.steps == 1:
                self._optimiser.after_first_step()
            if (every := self._optimiser.REFRESH_EVERY) and self.steps % every == 0:
                self._run("refresh", self._optimiser.refresh)
            if batch + 1 == self.batches_per_epoch:
                self._end_epoch(epoch + 1)
            if time.monotonic() >= deadline:
                return

    def _batches_of(self, epoch: int) -> list[tuple[Tensor, Tensor]]:
        if self._plan[0] != epoch:
            random = torch.Generator().manual_seed(self.spec.seed * 1_000_003 + epoch)
            indices = self.objective.indices
            order = indices[torch.randperm(len(indices), generator=random)]
            noise = torch.randn((len(order), self.objective.noise_width), generator=random)
            pieces = (
                t.to(self._device).tensor_split(self.batches_per_epoch) for t in (order, noise)
            )
            self._plan = epoch, list(zip(*pieces, strict=True))
        return self._plan[1]

    def _run(self, key: Hashable, work: Callable[..., None], *inputs: Tensor) -> None:
        if self._replayer:
            self._replayer.run(key, work, *inputs)
        else:
            work(*inputs)

    def _step(self, indices: Tensor, noise: Tensor) -> None:
        self._sums += self.objective.backward(indices, noise, self._weight)
        self._optimiser.step(self._rate)
        self._hold_pruned()

    def _hold_pruned(self) -> None:
        if self.spec.prune_from_epoch:
            self.network.prune(self.objective.alive)

    def _end_epoch(self, done: int) -> None:
        means = self._sums.cpu() / self.batches_per_epoch
        self._sums.zero_()
        self.curve[done - 1, :2] = means[:2]
        if not means.isfinite().all() or (done == self.spec.epochs and means[0] > _EXPLODED):
            raise DivergedError(
                f"the training error was {means[0]:.3g} and the penalty {means[1]:.3g} in epoch "
                f"{done}; lower the learning rate or the weight"
            )
        if self.spec.prune_from_epoch and done >= self.spec.prune_from_epoch:
            deviation = means[2:].sqrt().to(self._device)
            self.objective.alive *= deviation >= self.spec.prune_threshold * deviation.max()
            self._hold_pruned()
        if done % -(-self.spec.epochs // _VALIDATIONS) == 0 or done == self.spec.epochs:
            self.curve[done - 1, 2] = nmse = self._validate()
            if done == self.spec.epochs and not math.isfinite(nmse):
                raise DivergedError(f"the validation error was {nmse} after the last epoch")
            if self._best and done > self.spec.settled_epoch:
                self.kept_epoch = self._best.consider(done, self.spec.weight)
