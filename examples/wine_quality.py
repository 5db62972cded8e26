"""Predict the quality of wine with a ridge regression.

dbnd run predict_wine_quality
dbnd run predict_wine_quality --set alpha=5
dbnd run predict_wine_quality --set data=your_wines.csv.gz

Without `data` it reads the daily files in data/wine/, which data/generate_wine.py made up.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from pandas import DataFrame

from dbnd_like import log_metric, output, pipeline, task

PARTITIONS = Path(__file__).parent / "data" / "wine"
LABEL = "quality"


@dataclass
class Model:
    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: float

    def predict(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.scale @ self.weights + self.intercept


def features_of(wines: DataFrame) -> np.ndarray:
    return wines.drop(columns=LABEL).to_numpy(float)


@task
def fetch_data(data: DataFrame) -> DataFrame:
    """One frame from one file or many."""
    return data.dropna()


@task(result="train,test")
def split(data: DataFrame, share: float = 0.8, seed: int = 0) -> tuple[DataFrame, DataFrame]:
    train = data.sample(frac=share, random_state=seed)
    return train, data.drop(train.index)


@task
def fit(train: DataFrame, alpha: float) -> Model:
    features, labels = features_of(train), train[LABEL].to_numpy(float)
    mean, scale = features.mean(axis=0), features.std(axis=0)
    scaled = (features - mean) / scale
    weights = np.linalg.solve(scaled.T @ scaled + alpha * np.eye(len(mean)), scaled.T @ (labels - labels.mean()))
    return Model(mean, scale, weights, float(labels.mean()))


@task(result=output.json[dict])
def validate(model: Model, test: DataFrame) -> dict:
    errors = model.predict(features_of(test)) - test[LABEL].to_numpy(float)
    scores = {"rmse": round(float(np.sqrt(np.mean(errors**2))), 4), "mae": round(float(np.abs(errors).mean()), 4)}
    for name, score in scores.items():
        log_metric(name, score)
    return scores


@pipeline
def predict_wine_quality(
    data: DataFrame | None = None, alpha: float = 0.5, task_target_date: date = date(2026, 3, 7), days: int = 7
):
    """Fit on most of the wines, and score on the rest."""
    if data is None:
        data = [PARTITIONS / f"{task_target_date - timedelta(ago)}.csv" for ago in reversed(range(days))]
    train, test = split(fetch_data(data))
    return validate(fit(train, alpha), test)


if __name__ == "__main__":
    print(predict_wine_quality.task().run().result)
