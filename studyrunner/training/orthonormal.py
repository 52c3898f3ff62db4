"""The Q of many square matrices' QR decompositions."""

import torch
from torch import Tensor

_SIZE_STEP = 300  # matrices whose sizes lie within one such step are padded and done together
_SHIFT = 1e-11  # above float64's rounding, so that Cholesky's method cannot break down


def orthonormalised(matrices: list[Tensor]) -> list[Tensor]:
    """Each matrix's columns, made orthonormal in order. Their signs are left open."""
    if not matrices or not matrices[0].is_cuda:
        return [torch.linalg.qr(matrix)[0] for matrix in matrices]
    groups = [(len(matrix) - 1) // _SIZE_STEP for matrix in matrices]
    done = {
        group: iter(by_cholesky([m for m, g in zip(matrices, groups, strict=True) if g == group]))
        for group in set(groups)
    }
    return [next(done[group]) for group in groups]


def by_cholesky(matrices: list[Tensor]) -> list[Tensor]:
    """Two rounds of shifted Cholesky QR in float64, on all the matrices at once.

    A GPU does Householder's QR for one matrix and one column at a time, which takes far longer.
    """
    size = max(map(len, matrices))
    identity = torch.eye(size, dtype=torch.float64, device=matrices[0].device)
    stack = identity.repeat(len(matrices), 1, 1)
    for padded, matrix in zip(stack, matrices, strict=True):
        padded[: len(matrix), : len(matrix)] = matrix
    stack /= stack.norm(dim=1, keepdim=True).clamp(min=1e-300)
    for _ in range(2):
        lower = torch.linalg.cholesky_ex(stack.mT @ stack + _SHIFT * identity)[0]
        stack = torch.linalg.solve_triangular(lower.mT, stack, upper=True, left=False)
    stack = stack.to(matrices[0].dtype)
    return [q[: len(m), : len(m)] for q, m in zip(stack, matrices, strict=True)]
