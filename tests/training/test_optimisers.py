"""The optimisers against formulas written out here in float64, and against PyTorch's."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from studyrunner.training.optimisers import Adamax, Soap
from studyrunner.training.orthonormal import by_cholesky
from tests.training.small import CUDA, claimed


def soap_moves(gradients, rate, rotated_sides):
    """The sum of SOAP's steps for one matrix, with the momentum kept in the original basis."""
    bases = [np.eye(n) for n in gradients[0].shape]
    covariances = [0 * basis for basis in bases]
    momentum = second = total = 0 * gradients[0]
    count = 0
    for step, gradient in enumerate(gradients, 1):
        left, right = bases
        count += 1
        momentum = 0.8 * momentum + 0.2 * gradient
        second = 0.95 * second + 0.05 * (left.T @ gradient @ right) ** 2
        size = np.sqrt(second / (1 - 0.95**count)) + 1e-8
        total = (
            total - rate * left @ (left.T @ momentum @ right / (1 - 0.8**count) / size) @ right.T
        )
        for side in rotated_sides:
            rows = gradient.T if side else gradient
            covariance = covariances[side] = 0.95 * covariances[side] + 0.05 * rows @ rows.T
            if step == 1:
                bases[side] = np.linalg.eigh(covariance)[1][:, ::-1]
            elif step % 10 == 0:
                order = np.argsort(-np.diag(bases[side].T @ covariance @ bases[side]))
                second = second.take(order, side)
                bases[side] = np.linalg.qr(covariance @ bases[side][:, order])[0]
        if step == 1:
            momentum, second, count = 0 * momentum, 0 * second, 0
    return total


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_soap_is_adam_in_the_eigenbases_of_the_gradients_covariances(device, seed):
    cases = {(5, 4): (0, 1), (6, 2, 3): (0, 1), (7,): (), (3, 2048): (0,)}  # the sides that rotate
    random, device = np.random.default_rng(seed), claimed(device)
    gradients = [random.normal(size=(35, *shape)) for shape in cases]
    network = nn.ParameterList(torch.zeros(shape, device=device) for shape in cases)
    soap = Soap(network)
    for step in range(1, 36):
        for parameter, own in zip(network, gradients, strict=True):
            parameter.grad = torch.tensor(own[step - 1]).to(parameter)
        soap.step(torch.tensor(0.01, device=device))
        if step == 1:
            soap.after_first_step()
        if step % soap.REFRESH_EVERY == 0:
            soap.refresh()
    for parameter, own, sides in zip(network, gradients, cases.values(), strict=True):
        matrices = own.reshape(35, len(parameter), -1)
        wanted = soap_moves(matrices, 0.01, sides) * min(1, 1024 / matrices.shape[2])
        np.testing.assert_allclose(parameter.detach().cpu().view(wanted.shape), wanted, atol=2e-4)


def test_a_layer_without_a_gradient_keeps_finite_orthonormal_bases():
    soap = Soap(nn.Linear(5, 4))
    for work in (soap.after_first_step, soap.refresh):
        soap.step(torch.tensor(0.01))
        work()
        for vectors in soap.bases[0].vectors:
            torch.testing.assert_close(vectors.T @ vectors, torch.eye(len(vectors)))


def test_adamax_is_pytorchs():
    torch.manual_seed(0)
    ours, x = nn.Linear(5, 4), torch.randn(20, 8, 5)
    theirs = copy.deepcopy(ours)
    adamax, reference = Adamax(ours), torch.optim.Adamax(theirs.parameters(), 0.01)
    for batch in x:
        reference.zero_grad()
        for network in (ours, theirs):
            network(batch).square().mean().backward()
        adamax.step(torch.tensor(0.01))
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_cholesky_qr_is_householders_also_for_nearly_singular_matrices(device, seed):
    random, matrices = np.random.default_rng(seed), []
    for size in (2, 9, 72, 288):
        left, right = (np.linalg.qr(random.normal(size=(size, size)))[0] for _ in range(2))
        matrices.append((left * np.logspace(0, -7, size) @ right).astype(np.float32))
    found = by_cholesky([torch.tensor(matrix, device=device) for matrix in matrices])
    for q, matrix in zip(found, matrices, strict=True):
        overlap = q.cpu().numpy().T @ np.linalg.qr(matrix.astype(float))[0]
        np.testing.assert_allclose(abs(overlap), np.eye(len(q)), atol=1e-3)
