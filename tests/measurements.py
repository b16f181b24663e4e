"""Simulated measurements, with no text and no model to fit."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, softmax

from moda_jax.estimands.measurement import Measurement, Provenance
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating
from moda_jax.study.variable import Categorical

VARIABLES = {
    "attack": Categorical(("0", "1"), name="attack"),
    "tone": Categorical(("calm", "harsh", "warm"), name="tone"),
    "stars": Rating(1, 5, True, name="stars"),
}


def world(rows=2000, seed=0, speakers=100):
    """Speakers differ in all that is measured, and in the outcomes."""
    rng = np.random.default_rng(seed)
    speaker, x = rng.integers(0, speakers, rows), rng.normal(size=rows)
    own = rng.normal(size=speakers)[speaker]
    party = np.array(["Con", "Lab", "LD"])[speaker % 3]
    attack = (rng.random(rows) < expit(0.6 * x + own - 0.5 * (party == "Lab"))).astype(int)
    tone = (rng.gumbel(size=(rows, 3)) + np.outer(x / 2 + attack, [0, 1, -1])).argmax(1)
    stars = np.clip(np.round(3.3 - attack + 0.4 * x + rng.normal(size=rows)), 1, 5)
    linear = 0.5 * attack + 0.2 * (stars - 3) + 0.3 * x + 0.3 * own
    return pd.DataFrame(
        {
            "speaker": speaker,
            "party": party,
            "x": x,
            "day": rng.integers(0, 30, rows),
            "attack": attack,
            "tone": np.array(VARIABLES["tone"].classes)[tone],
            "stars": stars,
            "y": linear + rng.normal(size=rows),
            "won": (rng.random(rows) < expit(linear)).astype(int),
            "likes": rng.poisson(np.exp(linear)),
            "weight": np.exp(0.5 * attack + rng.normal(0, 0.4, rows)),
        }
    )


def measured(truth, labelled=None, seed=0, skill=2.0, draws=None, skipped=()):
    """The model is overconfident, and leans with `x` and with the party."""
    rng, count = np.random.default_rng([seed, 1]), len(truth)
    if draws is None:
        rows = np.sort(rng.permutation(count)[:labelled])
        draws = Draws.stratified(np.zeros(count, int), rows)
    lean = 0.4 * truth["x"].to_numpy() + 0.7 * (truth["party"] == "LD").to_numpy()
    labels, probabilities, records = [], [], {}
    for name, variable in VARIABLES.items():
        cells = truth[name].astype(str).where(~truth.index.isin(skipped), "")
        outcomes = variable.outcomes(variable.parse(pa.array(truth[name].astype(str).tolist())))
        logits = skill * outcomes + rng.normal(size=outcomes.shape) * (
            0.3 if name == "stars" else 1
        )
        logits[:, 1] += lean
        probabilities.append(softmax(logits, 1).astype(np.float32))
        labels.append(
            Labels(variable, draws, variable.parse(pa.array(cells.iloc[draws.rows].tolist())))
        )
        records[name] = {"warnings": [], "metrics": None, "agreement": None, "skipped": 0}
    records["stars"] |= {"mean": None, "scale": [1, 5]}
    settings = dict.fromkeys(("weight_column", "cluster", "probability_column", "sample_plan"))
    settings["assume_random"] = False
    estimates = {"variables": records, "settings": settings, "warnings": [], "rows": count}
    table = pa.Table.from_pandas(truth.drop(columns=[*VARIABLES]), preserve_index=False)
    provenance = Provenance("simulated", "a noisy model", "moda adapt")
    estimates["versions"] = {"moda": "0"}
    return Measurement(table, labels, probabilities, estimates, [], provenance)
