"""Every command and flag. A flag that is not given takes the default of its Python function."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from absl import flags
from absl.flags import argparse_flags

import moda_jax
from moda_jax.errors import ModaError


class Command(NamedTuple):
    """`out` describes `--out`, for a command that writes."""

    summary: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    out: str = ""


_COLUMNS = ("text_column", "label_column", "domain_column")
_READING = ("sheet", "encoding", *_COLUMNS)
_MEMBERS = ("base", "score_columns", "prediction_column")
# Every command takes the column flags, so that one flag file serves them all.
_IGNORED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("sample", "label", "adapt", "evaluate"), _COLUMNS[2:]),
    **dict.fromkeys(("predict", "embed", "shift"), _COLUMNS[1:]),
    "estimate": _COLUMNS,
}
HOST_FLAGS = ("distributed", "coordinator", "hosts", "host")

COMMANDS = {
    "demo": Command(
        "Run the whole loop on real text.",
        (),
        ("out",),
        "Folder for the files (default moda-demo).",
    ),
    "train": Command(
        "Tune and train a model on several domains, and write a bundle.",
        ("data", "out"),
        (
            *("model", "recipe", "head", "dsnorm", "base", "vectors", "fusion", "epochs"),
            *("batch_size", "learning_rate", "reversal", "adversary", "sentence_width"),
            *("max_terms", "checkpoints", "exclude_terms", "unlabelled", "credit", "terms_of_use"),
            *("ratings", "codebook", *_READING, "seed", *HOST_FLAGS),
        ),
        "Folder for the bundle.",
    ),
    "sample": Command(
        "Draw the rows to label, at random or where the model is least sure.",
        ("data", "out"),
        (
            *("n", "by", "cluster", "extend", "codebook", "show", "id_column", "bundle", "classes"),
            *("targeted", "aim", "keywords", "ratings", *_MEMBERS, "level", *_READING, "seed"),
        ),
        "File for the sample, such as sample.xlsx or sample.csv.",
    ),
    "label": Command(
        "Label on a local page, in rounds that go where the model is least sure.",
        ("data", "out"),
        (
            *("codebook", "classes", "bundle", "coder", "overlap", "n", "width", "targeted", "aim"),
            *("keywords", "by", "show", "id_column", *_MEMBERS, "port", "browser", "level"),
            *(*_READING, "seed"),
        ),
        "The sheet of labels, such as labels.csv. If it exists, labelling goes on in it.",
    ),
    "adapt": Command(
        "Learn or adapt a model for a table, and estimate its accuracy and the shares or means.",
        ("data", "out"),
        (
            *("bundle", "labels", "train_labels", "method", "prior", "by", "level", "classes"),
            *("base", "encoder_rows", "codebook", "ratings", "rulings"),
            *("id_column", "probability_column", "cluster", "weight_column", "assume_random"),
            *("score_columns", "prediction_column", "rebuild_vectors", "exclude_terms"),
            *(*_READING, "seed"),
        ),
        "Folder for the adapted bundle, the predictions, the estimates and the report.",
    ),
    "estimate": Command(
        "Fit a regression, or give shares by group and over time, from adapt's result.",
        ("result", "out"),
        (
            *("formula", "family", "by", "time", "reference", "day_first", "cluster", "unit"),
            *("weight_column", "probability_column", "width", "power", "effect", "level"),
            *(*_COLUMNS, "seed"),
        ),
        "Folder for the estimates, the LaTeX table, the figure and the report.",
    ),
    "predict": Command(
        "Score any amount of text.",
        ("bundle", "data", "out"),
        ("classes", *_READING, *HOST_FLAGS),
        "File for the predictions, in the format of its extension.",
    ),
    "evaluate": Command(
        "Measure a model on labelled text, or test it against another.",
        ("bundle", "data"),
        (
            *("against", "classes", "against_classes", "probability_column", "level", "json"),
            *(*_READING, "seed"),
        ),
    ),
    "export": Command(
        "Write a model as a lexicon, or as a Transformers classifier.",
        ("bundle", "out"),
        ("format", "classes"),
        "File for the lexicon, or folder for the classifier.",
    ),
    "embed": Command(
        "Adapt generic word vectors to a domain's text.",
        ("data", "vectors", "out"),
        (
            *("recipe", "alignment", "alpha", "beta", "kernel", "ridge", "generic_words"),
            *(*_READING, "seed"),
        ),
        "File for the vectors: .vec or .txt for word2vec's text, .bin for its binary.",
    ),
    "shift": Command(
        "Find the words that two groups use differently.",
        ("data", "vectors", "by", "out"),
        (
            *("groups", "author_column", "recipe", "score", "shuffles", "min_count", "gold", "top"),
            *(*_READING, "seed"),
        ),
        "Folder for shift.csv and the report.",
    ),
}


def path(text: str) -> Path:
    if not text.strip():
        raise ValueError
    return Path(text).expanduser()  # A shell leaves the tilde of `--flag=~/file` alone.


def paths(text: str) -> list[Path]:
    return [path(text)] if path(text).exists() else [path(each.strip()) for each in text.split(",")]


def strength(text: str) -> float | str:
    return text if text == "ramp" else float(text)


_BOOLEAN = {"nargs": "?", "const": True, "type": flags.BooleanParser().parse, "metavar": "BOOL"}
_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "adversary": ("GR's domain classifier: linear (default), or deep as under --recipe=paper.", {}),
    "against": ("A second bundle to compare with, by McNemar's test.", {"type": path}),
    "against_classes": ("As --classes, for the second bundle.", {}),
    "aim": ("The one class or variable to target (default: all alike).", {}),
    "alignment": ("rotation (default), or kcca as under --recipe=paper.", {}),
    "alpha": ("Weight of the generic vectors (default 1; the paper's is 0.5).", {"type": float}),
    "assume_random": ("Vouch for labels that do not look like a random sample.", _BOOLEAN),
    "author_column": ("Column of authors, whose texts are then shuffled together.", {}),
    "base": (
        "Encoder to start from: a folder or a Hugging Face name. The default is "
        "intfloat/e5-small-v2, or FacebookAI/roberta-base to fine-tune and under --recipe=paper.",
        {"type": path},
    ),
    "batch_size": ("The mean number of texts in a network's step.", {"type": int}),
    "beta": ("Weight of the domain's vectors (default 0.5).", {"type": float}),
    "browser": ("Open the page in the browser (default). --nobrowser does not.", _BOOLEAN),
    "bundle": (
        "A bundle, a released one such as sentiment, a lexicon, or a Hugging Face classifier.",
        {"type": path},
    ),
    "by": ("Columns whose values form groups, such as outlet,year. shift takes one.", {}),
    "checkpoints": (
        "Folder where long training saves as it goes (default: beside --out, until it ends).",
        {"type": path},
    ),
    "classes": (
        "New names for the model's classes, such as LABEL_0:negative,LABEL_1:positive.",
        {},
    ),
    "cluster": ("Column of documents, speakers or the like, to cluster the errors by.", {}),
    "codebook": (
        "YAML file of the variables, their classes or scale, and definitions.",
        {"type": path},
    ),
    "coder": ("The name to label under. Coders who use one sheet share its rows.", {}),
    "coordinator": ("The first host's ADDRESS:PORT, where JAX cannot find it.", {}),
    "credit": ("Who made and labelled the data, for the model card.", {}),
    "data": ("A table, or a folder of .txt or Parquet files.", {"type": path}),
    "day_first": ("Read 03/04/2020 as 3 April. --noday_first reads it as March 4.", _BOOLEAN),
    "distributed": ("Share the work among the hosts of a Slurm job or a TPU pod.", _BOOLEAN),
    "domain_column": ("Column of domains (default domain). Only train reads it.", {}),
    "dsnorm": (
        "Centre fixed features in each domain (default). --nodsnorm turns it off.",
        _BOOLEAN,
    ),
    "effect": (
        "Size of coefficient that --power is for (default: each estimate).",
        {"type": float},
    ),
    "encoder_rows": (
        "Let encoders read only the labelled rows and this many random others.",
        {"type": int},
    ),
    "encoding": ("Encoding of the tables that are not Unicode, such as cp1250.", {}),
    "epochs": ("The most epochs that a network trains for.", {"type": int}),
    "exclude_terms": ("File of words and phrases to keep out of the bundle.", {"type": path}),
    "extend": ("An earlier sample to add rows to. --n is then the new total.", {"type": path}),
    "family": ("linear (default), logit or poisson.", {}),
    "format": ("lexicon (default) or transformers.", {}),
    "formula": ("A regression, such as 'negative ~ party + log(length) | speaker'.", {}),
    "fusion": ("How a network mixes in domain vectors: none, joint or fixed.", {}),
    "generic_words": ("Keep this many of the first generic words too (default 0).", {"type": int}),
    "gold": ("File of words known to differ, to test the ranking against.", {"type": path}),
    "groups": ("The two values of --by to compare, such as left,right.", {}),
    "head": ("dsbias (default), intercept, dr, gr, or your own as module:Class.", {}),
    "host": ("This host's number, from 0, with --coordinator.", {"type": int}),
    "hosts": ("The number of hosts, with --coordinator.", {"type": int}),
    "id_column": ("Column of ids, by which labels find their rows in the table.", {}),
    "json": ("Print JSON in place of tables.", _BOOLEAN),
    "kernel": ("KCCA's kernel: gaussian (default) or linear.", {}),
    "keywords": ("Starts of words that the aimed class often has, such as thank,grateful.", {}),
    "label_column": ("Column of labels (default label), or several such as attack,topic.", {}),
    "labels": (
        "A filled-in sample, or one per coder with commas between (default: the label column).",
        {"type": paths, "action": "extend"},
    ),
    "learning_rate": ("Of a network, or of a DR, GR or own head.", {"type": float}),
    "level": ("Confidence level of every interval (default 0.95).", {"type": float}),
    "max_terms": ("The most terms that a linear or frozen model keeps.", {"type": int}),
    "method": ("auto (default), bias, refit or finetune.", {}),
    "min_count": ("Texts or authors that a word needs in each group (default 5).", {"type": int}),
    "model": ("linear (default), frozen, encoder, average, cnn or bilstm.", {}),
    "n": ("Number of rows to draw (default 250).", {"type": int}),
    "out": ("", {"type": path}),
    "overlap": ("Share of the rows that two coders label (default 0.2).", {"type": float}),
    "port": ("Port of this computer to serve the page on (default: any).", {"type": int}),
    "power": ("Power to count the needed labels for (default 0.8).", {"type": float}),
    "prediction_column": ("Columns of other models' predicted labels.", {}),
    "prior": ("Class shares known from elsewhere, such as a:0.7,b:0.3.", {}),
    "probability_column": ("Column of each labelled row's chance of being drawn.", {}),
    "ratings": ("The columns of labels that hold numbers on a scale.", {}),
    "rebuild_vectors": ("Learn a bundle's domain vectors again from this table.", _BOOLEAN),
    "recipe": ("best (default) or paper.", {}),
    "reference": ("The value of each column of --by to compare with (default: the commonest).", {}),
    "result": ("The folder that moda adapt wrote.", {"type": path}),
    "reversal": (
        "Strength of GR's reversed gradient, or ramp (default; 1 under --recipe=paper).",
        {"type": strength},
    ),
    "ridge": ("KCCA's ridge, in mean eigenvalues (default 10).", {"type": float}),
    "rulings": ("adapt's disagreements.csv, with rulings filled in.", {"type": path}),
    "score": ("context (default), or psi as under --recipe=paper.", {}),
    "score_columns": ("Columns of another model's probabilities or scores.", {}),
    "seed": ("Seed of every random choice (default 0).", {"type": int}),
    "sentence_width": ("Features that a CNN or BiLSTM gives a text (default 300).", {"type": int}),
    "sheet": ("The sheet of --data to read, or all.", {}),
    "show": ("Columns for coders to see beside the text, or all.", {}),
    "shuffles": ("Shuffles of the groups (default 999, and 39 for psi).", {"type": int}),
    "targeted": ("Adapt on the labels of --extend, and draw where the model is unsure.", _BOOLEAN),
    "terms_of_use": ("The bundle's terms of use, for the model card.", {}),
    "text_column": ("Column of texts (default text). title,body joins two.", {}),
    "time": ("Column of dates, and day, week, month, quarter or year: date:month.", {}),
    "top": ("Number of strongest words to look for --gold in (default 200).", {"type": int}),
    "train_labels": ("Table of labelled rows that were not drawn at random.", {"type": path}),
    "unit": ("Column, such as speech_id, within whose groups rows are averaged first.", {}),
    "unlabelled": (
        "Labels that mean no label, such as -1,NA. If empty, all are classes.",
        {},
    ),
    "vectors": (
        "Generic word vectors: a GloVe, word2vec or fastText file, or a Hugging Face encoder.",
        {"type": path},
    ),
    "weight_column": ("Column of the rows' survey weights.", {}),
    "width": ("Full width of interval to count the needed labels for.", {"type": float}),
}

_ADAPTING = ("sample", "label", "adapt")
# Where a flag means more to one command than to the others.
_OWN_FLAGS: dict[tuple[str, str], tuple[str, dict[str, Any]]] = {
    ("sample", "cluster"): ("Column of documents, speakers or the like, to draw whole.", {}),
    ("adapt", "cluster"): (
        "For labels from elsewhere: the column whose groups were drawn whole.",
        {},
    ),
    **dict.fromkeys(
        ((name, "base") for name in _ADAPTING),
        (
            "Encoder to learn on, or none. With no --bundle the default is intfloat/e5-small-v2.",
            {"type": path},
        ),
    ),
    **dict.fromkeys(
        ((name, "bundle") for name in _ADAPTING),
        (
            f"{_FLAGS['bundle'][0]} Several, with commas between, are stacked.",
            {"type": paths, "action": "extend"},
        ),
    ),
    ("label", "classes"): (
        "The classes, such as no,yes. With --bundle, new names for its own.",
        {},
    ),
    ("label", "n"): ("Rows to label (default 250, or as many as --width takes).", {"type": int}),
    ("label", "targeted"): ("Target the rounds (default). --notargeted draws at random.", _BOOLEAN),
    ("label", "width"): ("Stop once no interval is wider, such as 0.08.", {"type": float}),
}


class _Parser(argparse_flags.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ModaError(f"{message}. See `{self.prog} --help`.")


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and the flags that were given."""
    shared: dict[str, Any] = {"allow_abbrev": False, "argument_default": argparse.SUPPRESS}
    parser = _Parser(
        prog="moda",
        description="Measure a concept in text from a few labels, with honest intervals.",
        epilog="--flagfile=FILE reads further flags, one a line.",
        inherited_absl_flags=flags.FlagValues(),
        **shared,
    )
    parser.add_argument("--version", action="version", version=f"moda {moda_jax.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        inner = commands.add_parser(
            name,
            help=command.summary,
            description=command.summary,
            inherited_absl_flags=None,
            **shared,
        )
        for flag in (*command.required, *command.optional):
            text, options = _OWN_FLAGS.get((name, flag)) or _FLAGS[flag]
            inner.add_argument(
                f"--{flag}", help=text or command.out, required=flag in command.required, **options
            )
            if options is _BOOLEAN:
                inner.add_argument(
                    f"--no{flag}", dest=flag, action="store_false", help=argparse.SUPPRESS
                )
    try:
        given = vars(parser.parse_args(arguments or ["--help"]))
    except flags.Error as error:
        raise ModaError(str(error)) from error
    name = given.pop("command")
    return name, {
        flag: value for flag, value in given.items() if flag not in _IGNORED.get(name, ())
    }
