"""Calibrate and stack telescope frames, then measure the stars in an aperture."""

import numpy as np


def main():
    rng = np.random.default_rng(31)
    size, n_frames = 512, 14
    y, x = np.mgrid[:size, :size]
    sky = np.full((size, size), 200.0)
    for x0, y0 in rng.uniform(20, size - 20, (40, 2)):
        sky += rng.uniform(200, 3000) * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 8)
    flat = 1 - 0.3 * ((x - size / 2) ** 2 + (y - size / 2) ** 2) / size**2

    frames = []
    for _ in range(n_frames):
        raw = sky * flat + np.sqrt(sky * flat) * rng.standard_normal(sky.shape) + 500
        raw.flat[rng.integers(0, raw.size, 300)] += 8000  # cosmic rays
        frames.append((raw.astype(np.uint16) - 500.0) / flat)
    cube = np.stack(frames)

    median = np.median(cube, axis=0)
    spread = 1.4826 * np.median(np.abs(cube - median), axis=0)
    cube[np.abs(cube - median) > 5 * spread] = np.nan
    stacked = np.nanmean(cube, axis=0)

    local_max = np.lib.stride_tricks.sliding_window_view(np.pad(stacked, 2), (5, 5)).max(axis=(2, 3))
    peaks = np.argwhere((stacked == local_max) & (stacked > np.median(stacked) + 100))
    radius = np.hypot(*np.mgrid[-10:11, -10:11])
    fluxes = []
    for row, col in peaks:
        stamp = stacked[row - 10 : row + 11, col - 10 : col + 11]
        background = np.median(stamp[(radius > 7.5) & (radius < 10.5)])
        fluxes.append(np.sum(stamp[radius < 5.5] - background))
    return stacked, peaks, 25 - 2.5 * np.log10(fluxes), np.isnan(cube).mean()


if __name__ == "__main__":
    print(main())
