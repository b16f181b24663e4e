"""The scikit-learn script that a researcher would write in place of `moda train` and `predict`.

python -m experiments.benchmarks.peer train TABLE MODEL
python -m experiments.benchmarks.peer predict MODEL TABLE OUT
"""

import sys

import joblib
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline


def fit(table: pd.DataFrame) -> Pipeline:
    folds = GroupKFold(min(5, table["domain"].nunique())).split(table, groups=table["domain"])
    return make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True, dtype=np.float32),
        LogisticRegressionCV(
            Cs=[0.3, 1, 3, 10, 30],
            l1_ratios=(0,),
            cv=list(folds),
            scoring="neg_log_loss",
            max_iter=1000,
            n_jobs=-1,
            use_legacy_attributes=False,
        ),
    ).fit(table["text"], table["label"])


def apply(model: Pipeline, table: pd.DataFrame) -> pd.DataFrame:
    probabilities = model.predict_proba(table["text"])
    columns = {
        f"p_{name}": values for name, values in zip(model.classes_, probabilities.T, strict=True)
    }
    return table.assign(prediction=model.classes_[probabilities.argmax(1)], **columns)


def read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", table, model]:
            pipeline = fit(read(table))
            pipeline[-1].cv = None  # The folds are no part of the model.
            joblib.dump(pipeline, model)
        case ["predict", model, table, out]:
            apply(joblib.load(model), read(table)).to_csv(out, index=False)
        case _:
            sys.exit(__doc__)
