"""Turns a trained model's latent axes so that the first few carry most of what it explains.

The layers on both sides of the latents are linear, so any invertible map of the latents can be
folded into them without changing a reconstruction. The UAE's and OAE's penalties see only the
latents' first two moments, which a whole family of such maps leaves as they are. So the loss does
not choose among them, and the optimiser's path does: SOAP's spreads the information evenly.
"""

import torch
from torch import Tensor

from studyrunner.data.description import TRAINING
from studyrunner.models.network import Autoencoder
from studyrunner.training.batches import Batches, parts

_PROBES = 1024  # snapshots at which the decoder's sensitivity is sampled
_SINGULAR = 1e-3  # an eigenvalue of R, below which undoing R would cost single precision too much
_SMALLEST = 1e-4  # deviation given to a latent, relative to the largest


def align(network: Autoencoder, batches: Batches, part: int, *, rescale: bool) -> Tensor:
    """Keeps the latents' correlations on the training data, and returns their deviations.

    Means and deviations are kept too, unless `rescale` centres each latent and makes its deviation
    proportional to its effect on the output.
    """
    indices = batches.samples.indices(TRAINING)
    network.eval()
    with torch.no_grad():
        z = torch.cat(
            [network.encode(batches.fetch(indices[p])[0]) for p in parts(len(indices), part)]
        )
    gradients = _gradients(network, batches, z[:: -(-len(z) // _PROBES)], part).cpu().double()
    z = z.cpu().double()
    mean, varies = z.mean(dim=0), (z != z[0]).any(dim=0)
    deviations = z.std(dim=0)
    deviation = deviations[varies]
    gradients = gradients[:, varies] * deviation
    if varies.sum() < 2 or not 0 < gradients.norm() < torch.inf:
        return deviations
    sensitivity, correlation = gradients.T @ gradients, z[:, varies].T.corrcoef()
    turn = _turn(sensitivity, correlation)
    wanted = deviation
    if rescale:
        reach = _turned(sensitivity, turn).diagonal().sqrt()
        wanted = deviation.max() * (reach / reach.max()).clamp(min=_SMALLEST)
    whole = torch.eye(len(mean), dtype=torch.float64)
    whole[varies[:, None] & varies] = (wanted[:, None] * turn / deviation).flatten()
    _fold(network, whole, mean, mean * ~varies if rescale else mean)
    return deviations.masked_scatter(varies, wanted)


def _gradients(network: Autoencoder, batches: Batches, z: Tensor, part: int) -> Tensor:
    """Of random projections of the output, between each snapshot's latents and their mean."""
    random, found = torch.Generator().manual_seed(0), []
    places = z.mean(dim=0).lerp(z, torch.rand((len(z), 1), generator=random).to(z))
    # Signs that repeat from part to part serve as well as new ones, which take long to draw.
    signs = torch.randint(2, (min(part, len(z)), *batches.samples.shape), generator=random) * 2 - 1
    probes = signs.to(z) * batches.loss_weight.sqrt()
    for piece in places.split(part):
        piece = piece.clone().requires_grad_()
        found += torch.autograd.grad(network.decode(piece), piece, probes[: len(piece)])
    return torch.cat(found)


def _turn(sensitivity: Tensor, correlation: Tensor) -> Tensor:
    """R^½ Qᵀ R^-½ for standardised latents, or the identity where that concentrates better."""
    identity = torch.eye(len(correlation), dtype=torch.float64)
    values, vectors = torch.linalg.eigh(correlation)
    if values[0] < _SINGULAR:
        return identity
    root = vectors * values.sqrt() @ vectors.T
    axes = torch.linalg.eigh(root @ sensitivity @ root)[1].flip(1)
    turn = root @ axes.T @ torch.linalg.inv(root)
    return min(identity, turn, key=lambda t: _truncation(_turned(sensitivity, t), correlation))


def _turned(sensitivity: Tensor, turn: Tensor) -> Tensor:
    back: Tensor = torch.linalg.inv(turn)
    return back.T @ sensitivity @ back


def _truncation(sensitivity: Tensor, correlation: Tensor) -> float:
    """A linear decoder's error without its 1, 2, ... least important latents, summed."""
    order = sensitivity.diagonal().argsort()
    return float((sensitivity * correlation)[order][:, order].cumsum(0).cumsum(1).trace())


@torch.no_grad()
def _fold(network: Autoencoder, turn: Tensor, mean: Tensor, new_mean: Tensor) -> None:
    """The latents become turn (z − mean) + new_mean."""
    last, first = list(network.encoder.children())[-1], next(network.decoder.children())
    tensors = [*last.parameters(), *first.parameters()]
    rows, row_bias, columns, column_bias = (tensor.cpu().double() for tensor in tensors)
    turned = columns @ torch.linalg.inv(turn)
    folded = (
        turn @ rows,
        turn @ (row_bias - mean) + new_mean,
        turned,
        column_bias + columns @ mean - turned @ new_mean,
    )
    for tensor, values in zip(tensors, folded, strict=True):
        tensor.copy_(values)
