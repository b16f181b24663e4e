"""Seeded synthetic corpora, with the label shift and word shift that Moda is for."""

import numpy as np
import pandas as pd

SHARES = {"books": 0.75, "films": 0.5, "tools": 0.35, "tweets": 0.2}


def word(number):
    """Words of letters that share no stem."""
    letters = np.random.default_rng(number).integers(0, 26, 3)
    return "".join(chr(97 + i) for i in (number % 26, number // 26 % 26, number // 676, *letters))


WORDS = np.array([word(number) for number in range(1500)])


def domain_rows(domain, rows, seed=0, classes=("negative", "positive")):
    """Each class has words of its own everywhere, and others in this domain alone."""
    number = list(SHARES).index(domain)
    rng = np.random.default_rng([seed, number])
    shares = np.full(len(classes), (1 - SHARES[domain]) / (len(classes) - 1))
    shares[-1] = SHARES[domain]
    labels = rng.choice(len(classes), rows, p=shares)
    texts = []
    for label in labels:
        length = rng.integers(6, 20)
        hinted = np.where(rng.random(length) < 0.7, label, rng.integers(0, len(classes), length))
        sources = [
            rng.integers(0, 200, length),
            200 + 20 * hinted + rng.integers(0, 20, length),
            400 + 100 * number + 5 * hinted + rng.integers(0, 5, length),
            1000 + 50 * number + rng.integers(0, 50, length),
        ]
        picks = np.choose(rng.choice(4, length, p=[0.45, 0.25, 0.2, 0.1]), sources)
        texts.append(" ".join(WORDS[picks]))
    return pd.DataFrame({"text": texts, "label": np.array(classes)[labels], "domain": domain})


def source_rows(rows=300, **options):
    parts = [domain_rows(domain, rows, **options) for domain in ("books", "films", "tools")]
    return pd.concat(parts, ignore_index=True)


def partly_labelled(table, count=250, seed=0):
    chosen = np.random.default_rng(seed).permutation(len(table)) < count
    return table.assign(label=table["label"].where(chosen))


def filled_in(sample, truth):
    rows = sample.rows.copy()
    rows["label"] = truth["label"].to_numpy()[rows["row_id"] - 1]
    return rows


def topic_rows(rows, seed=0):
    """Texts on four topics of 30 words each, in two groups that differ only by chance."""
    rng = np.random.default_rng(seed)
    topics = np.where(
        rng.random((rows, 8)) < 0.9, rng.integers(0, 4, (rows, 1)), rng.integers(0, 4, (rows, 8))
    )
    texts = [" ".join(words) for words in WORDS[30 * topics + rng.integers(0, 30, (rows, 8))]]
    return pd.DataFrame({"text": texts, "label": rng.choice(["left", "right"], rows)})


def topic_vectors(path):
    """Write vectors for those four topics, and for a fifth that no text is on."""
    rng = np.random.default_rng(0)
    values = np.repeat(3 * np.eye(5, 12), 30, axis=0) + rng.normal(0, 0.5, (150, 12))
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(WORDS, values, strict=False))
    path.write_text("\n".join(["150 12", *lines, ""]))
    return path


def random_vectors(path):
    values = np.random.default_rng(0).normal(size=(len(WORDS), 32)).round(3)
    path.write_text(
        "".join(" ".join([w, *map(str, row)]) + "\n" for w, row in zip(WORDS, values, strict=True))
    )
    return path


def study_rows(rows=1200, seed=0):
    """Texts with three classes of `tone`, two codes that can occur together, and `stars`."""
    rng = np.random.default_rng(seed)
    tone, codes = rng.integers(0, 3, rows), rng.random((rows, 2)) < [0.35, 0.15]
    stars = rng.choice(5, rows, p=[0.1, 0.1, 0.2, 0.25, 0.35])
    texts = []
    for own, has, star in zip(tone, codes, stars, strict=True):
        picks = [
            rng.integers(0, 100, 4),
            100
            + 5 * np.where(rng.random(3) < 0.7, own, rng.integers(0, 3, 3))
            + rng.integers(0, 5, 3),
            *(
                130 + 3 * n + rng.integers(0, 3, 1)
                for n in np.flatnonzero(has ^ (rng.random(2) < 0.04))
            ),
            150 + 3 * (rng.random(6) < star / 4) + rng.integers(0, 3, 6),
        ]
        texts.append(" ".join(WORDS[rng.permutation(np.concatenate(picks))]))
    names = np.array(["attack", "immigration"])
    return pd.DataFrame(
        {
            "text": texts,
            "party": rng.choice(["left", "right"], rows),
            "tone": np.array(["calm", "harsh", "warm"])[tone],
            **dict(zip(names, codes.T.astype(int), strict=True)),
            "codes": [";".join(names[has]) or "none" for has in codes],
            "stars": stars + 1,
        }
    )


def with_labels(truth, columns, count=250, seed=0):
    """The texts and parties, with some columns of labels filled in for random rows."""
    chosen = np.random.default_rng(seed).permutation(len(truth)) < count
    return truth[["text", "party"]].join(truth.loc[chosen, columns.split(",")])
