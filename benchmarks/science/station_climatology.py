"""Monthly climatologies, anomalies and warming trends from gappy station records."""

import numpy as np


def main():
    rng = np.random.default_rng(1961)
    dates = np.arange("1981-01-01", "2021-01-01", dtype="datetime64[D]")
    month = dates.astype("datetime64[M]").astype(int) % 12
    year = dates.astype("datetime64[Y]").astype(int) + 1970
    day = np.arange(dates.size)
    n_stations = 300
    latitude = rng.uniform(30, 70, n_stations)
    temp = 35 - 0.5 * latitude - np.outer(np.cos(2 * np.pi * day / 365.25), 0.2 * latitude)
    temp += 7e-5 * day[:, None] + rng.normal(0, 3, temp.shape)
    temp[rng.random(temp.shape) < 0.04] = -999.0

    temp[temp == -999.0] = np.nan
    normals = np.array([np.nanmean(temp[month == m], axis=0) for m in range(12)])
    spread = np.array([np.nanstd(temp[month == m], axis=0, ddof=1) for m in range(12)])
    anomaly = temp - normals[month]
    hot = anomaly > np.nanpercentile(anomaly, 95, axis=0)

    years, first = np.unique(year, return_index=True)
    annual = np.array([np.nanmean(anomaly[year == y], axis=0) for y in years])
    hot_days = np.add.reduceat(hot.astype(int), first, axis=0).mean(axis=1)
    trend = 10 * np.polyfit(years, annual, 1)[0]
    regional = np.average(annual, axis=1, weights=np.cos(np.radians(latitude)))
    band = np.digitize(latitude, [40, 50, 60])
    band_trend = np.bincount(band, weights=trend) / np.bincount(band)
    return normals, spread, regional, hot_days, band_trend


if __name__ == "__main__":
    print(main())
