"""CatBoost, LightGBM and logistic regression, as a user would first try them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import catboost  # type: ignore[import-not-found, import-untyped, unused-ignore]
import lightgbm  # type: ignore[import-not-found, unused-ignore]
import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
import yaml  # type: ignore[import-untyped, unused-ignore]
from sklearn import (  # type: ignore[import-not-found, import-untyped, unused-ignore]
    compose,
    feature_extraction,
    impute,
    linear_model,
    metrics,
    pipeline,
    preprocessing,
)

PATIENCE_TREES = 50


@dataclass(frozen=True)
class Score:
    auc: float
    logloss: float
    seconds: float


class Task:
    """The rows and columns of a folder's job file."""

    def __init__(self, folder: Path) -> None:
        data = yaml.safe_load((folder / "job.yaml").read_text())["data"]
        sparse = [each if isinstance(each, dict) else {"name": each} for each in data["sparse"]]
        self.numbers: list[str] = data.get("dense", [])
        self.splits: dict[str, str | None] = {each["name"]: each.get("split") for each in sparse}
        texts = list(self.splits)
        train, test = (
            pd.read_csv(folder / name, dtype=dict.fromkeys(texts, str)).fillna(
                dict.fromkeys(texts, "")
            )
            for name in ("train.csv", "test.csv")
        )
        self.x, self.y = train[self.numbers + texts], train[data["label"]]
        self.test_x, self.test_y = test[self.numbers + texts], test[data["label"]]
        # The trees stop early on these.
        self.is_watched = np.random.default_rng(1).random(len(train)) < 0.1


def with_catboost(task: Task) -> Any:
    model = catboost.CatBoostClassifier(
        cat_features=list(task.splits),
        early_stopping_rounds=PATIENCE_TREES,
        verbose=False,
        allow_writing_files=False,
    )
    watched = task.is_watched
    model.fit(task.x[~watched], task.y[~watched], eval_set=(task.x[watched], task.y[watched]))
    return model.predict_proba(task.test_x)


def with_lightgbm(task: Task) -> Any:
    both = pd.concat([task.x, task.test_x]).astype(dict.fromkeys(task.splits, "category"))
    x, watched = both[: len(task.x)], task.is_watched
    model = lightgbm.LGBMClassifier(n_estimators=1000, verbose=-1, n_jobs=1)
    model.fit(
        x[~watched],
        task.y[~watched],
        eval_set=[(x[watched], task.y[watched])],
        callbacks=[lightgbm.early_stopping(PATIENCE_TREES, verbose=False)],
    )
    return model.predict_proba(both[len(task.x) :])


def with_logistic(task: Task) -> Any:
    """Numbers go into 32 quantile buckets, and the penalty is chosen by cross-validation."""
    buckets = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="constant", fill_value=-1),
        preprocessing.KBinsDiscretizer(32, strategy="quantile"),
    )
    encoders: list[tuple[Any, Any]] = [(buckets, task.numbers)]
    for name, split in task.splits.items():
        counter = feature_extraction.text.CountVectorizer(
            analyzer=lambda cell, split=split: cell.split(split) if split else [cell]
        )
        encoders.append((counter, name))
    model = pipeline.make_pipeline(
        compose.make_column_transformer(*encoders, sparse_threshold=1),
        linear_model.LogisticRegressionCV(
            Cs=[0.03, 0.1, 0.3, 1, 3], cv=3, max_iter=300, scoring="neg_log_loss"
        ),
    )
    return model.fit(task.x, task.y).predict_proba(task.test_x)


RIVALS: dict[str, Callable[[Task], Any]] = {
    "CatBoost": with_catboost,
    "LightGBM": with_lightgbm,
    "Logistic": with_logistic,
}


def score(rival: str, folder: Path) -> Score:
    """The time is from reading the files to the last prediction, without the imports."""
    start = time.perf_counter()
    task = Task(folder)
    chances = RIVALS[rival](task)[:, 1]
    seconds = time.perf_counter() - start
    return Score(
        metrics.roc_auc_score(task.test_y, chances), metrics.log_loss(task.test_y, chances), seconds
    )
