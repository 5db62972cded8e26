"""Writes wine/: a week of made-up measurements. No real wine stands behind any row."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS_A_DAY = 40

if __name__ == "__main__":
    random = np.random.default_rng(2026)
    for day in pd.date_range("2026-03-01", periods=7):
        wines = pd.DataFrame(
            {
                "volatile acidity": random.gamma(8, 0.035, ROWS_A_DAY).round(2),
                "residual sugar": random.gamma(2, 3, ROWS_A_DAY).round(1),
                "pH": random.normal(3.2, 0.15, ROWS_A_DAY).round(2),
                "alcohol": random.normal(10.5, 1.2, ROWS_A_DAY).round(1),
            }
        )
        taste = 2.4 + 0.37 * wines["alcohol"] - 2 * wines["volatile acidity"] + 0.03 * wines["residual sugar"]
        wines["quality"] = (taste + random.normal(0, 0.6, ROWS_A_DAY)).round().astype(int)
        wines.to_csv(Path(__file__).parent / "wine" / f"{day:%Y-%m-%d}.csv", index=False)
