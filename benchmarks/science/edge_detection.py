"""Canny-style edge detection on a noisy picture of coins."""

import numpy as np


def blur(image, sigma):
    kernel = np.exp(-0.5 * (np.arange(-6, 7) / sigma) ** 2)
    kernel /= kernel.sum()
    for axis in (0, 1):
        image = np.apply_along_axis(np.convolve, axis, image, kernel, mode="same")
    return image


def main():
    rng = np.random.default_rng(4)
    height, width = 900, 1200
    yy, xx = np.ogrid[:height, :width]
    image = np.full((height, width), 40.0)
    for cy, cx, radius in rng.uniform([0, 0, 25], [height, width, 80], (35, 3)):
        image[(yy - cy) ** 2 + (xx - cx) ** 2 < radius**2] = rng.uniform(90, 220)
    image = np.clip(image + rng.normal(0, 12, image.shape), 0, 255).astype(np.uint8)

    smooth = blur(image / 255.0, 2.0)
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(smooth, 1, mode="reflect"), (3, 3))
    gx = np.einsum("ijkl,kl->ij", windows, sobel)
    gy = np.einsum("ijkl,kl->ij", windows, sobel.T)
    magnitude = np.hypot(gx, gy)
    sector = np.round(np.degrees(np.arctan2(gy, gx)) / 45).astype(int) % 4

    ridge = np.zeros(image.shape, dtype=bool)
    for s, (dy, dx) in enumerate([(0, 1), (1, 1), (1, 0), (1, -1)]):
        ahead = np.roll(magnitude, (-dy, -dx), axis=(0, 1))
        behind = np.roll(magnitude, (dy, dx), axis=(0, 1))
        ridge |= (sector == s) & (magnitude > ahead) & (magnitude > behind)

    weak, edges = ridge & (magnitude > 0.08), ridge & (magnitude > 0.25)
    for _ in range(25):
        grown = edges | np.roll(edges, 1, 0) | np.roll(edges, -1, 0)
        edges = weak & (grown | np.roll(grown, 1, 1) | np.roll(grown, -1, 1))
    return edges, edges.sum(), magnitude[edges].mean(), np.bincount(sector[edges], minlength=4)


if __name__ == "__main__":
    print(main())
