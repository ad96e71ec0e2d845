"""How well two thumbnails match once one is laid over the other."""

import numpy as np

from fewlabel.data.duplicates.thumbnails import detail, grid, sample

# The side at which to align, the steps there, and the mismatch over which a pair is given up.
_LEVELS = ((16, 4, 0.4), (24, 3, 0.4), (36, 3, 0.45))
_FINE = 36  # the side at which aligned pairs are compared
_LEAST_OVERLAP = 0.45


def align(first: np.ndarray, second: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for pairs of thumbnails the refined maps, and the mismatch under them.

    `maps` are (n, 3, 3) rough affine maps from the second to the first. The mismatch is 1 less
    the correlation of fine detail, and 1 for a pair that is given up.
    """
    maps, alive = maps.copy(), np.arange(len(maps))
    mismatches = np.ones(len(maps), np.float32)
    for side, steps, limit in _LEVELS:
        moving, fixed = detail(first[alive], side), detail(second[alive], side)
        maps[alive] = _refine(moving, fixed, maps[alive], steps)
        warped = _warp(moving, maps[alive])
        alive = alive[_mismatch(warped, fixed, maps[alive]) < limit]
        if not len(alive):
            return maps, mismatches
    # Warping comes first here, so that the detail of both is taken at one scale.
    warped = detail(_warp(first[alive].astype(np.float32), maps[alive]), _FINE)
    mismatches[alive] = _mismatch(warped, detail(second[alive], _FINE), maps[alive])
    return maps, mismatches


def _refine(moving: np.ndarray, fixed: np.ndarray, maps: np.ndarray, steps: int) -> np.ndarray:
    """Return better maps, by inverse compositional Lucas-Kanade steps."""
    count, side, _ = fixed.shape
    down, across = np.gradient(fixed, 2 / side, axis=(1, 2))
    slopes = np.stack([across, down], axis=1).reshape(count, 2, 1, -1)
    jacobian = (slopes * grid(side)).reshape(count, 6, -1)
    hessian = jacobian @ jacobian.transpose(0, 2, 1)
    # Stripes leave a direction open, so the steps are damped.
    damping = 1 + 1e-3 * np.trace(hessian, axis1=1, axis2=2)
    inverse = np.linalg.inv(hessian + damping[:, None, None] * np.eye(6, dtype=np.float32))
    for _ in range(steps):
        errors = (_warp(moving, maps) - fixed).reshape(count, -1) * _overlap(maps, side)
        change = inverse @ (jacobian @ errors[..., None])
        maps[:, :2] -= maps[:, :2, :2] @ change.reshape(count, 2, 3)
    return maps


def _warp(images: np.ndarray, maps: np.ndarray) -> np.ndarray:
    return sample(images, maps[:, :2] @ grid(images.shape[-1])).reshape(images.shape)


def _overlap(maps: np.ndarray, side: int) -> np.ndarray:
    """Return a mask of the pixels that both show, less the rims, which a crop changes."""
    points, rim = grid(side), 0.88
    return (np.abs(maps[:, :2] @ points).max(axis=1) < rim) & (np.abs(points[:2]).max(axis=0) < rim)


def _mismatch(warped: np.ndarray, fixed: np.ndarray, maps: np.ndarray) -> np.ndarray:
    overlap = _overlap(maps, fixed.shape[-1])
    a, b = (images.reshape(overlap.shape) * overlap for images in (warped, fixed))
    correlation = np.vecdot(a, b) / (np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)) + 1e-6)
    return np.where(overlap.mean(axis=1) > _LEAST_OVERLAP, 1 - correlation, 1)
