"""`train`: labelled text from several domains in, a bundle out."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from moda_jax.bundle import Bundle
from moda_jax.errors import ModaError, warn
from moda_jax.io.files import PathLike, as_file
from moda_jax.io.tables.columns import Names
from moda_jax.io.tables.frames import Data
from moda_jax.pretrained.hub import locate
from moda_jax.study.codebook import CodebookLike
from moda_jax.study.scheme import Scheme
from moda_jax.study.sketch import Sketch
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts
from moda_jax.training.flags import MODELS, check_used, training_options
from moda_jax.training.heads.choice import Adversary, HeadLike, Reversal
from moda_jax.training.inputs import read_corpus
from moda_jax.training.options import FusionMode, Options
from moda_jax.workflows.load import exported_sketches


def train(
    data: Data,
    labels: Any = None,
    domains: Any = None,
    *,
    model: str = "linear",
    recipe: str = "best",
    head: HeadLike = "dsbias",
    dsnorm: bool | None = None,
    base: PathLike | None = None,
    vectors: PathLike | None = None,
    fusion: FusionMode | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    reversal: Reversal | None = None,
    adversary: Adversary | None = None,
    sentence_width: int | None = None,
    max_terms: int | None = None,
    checkpoints: PathLike | None = None,
    exclude_terms: PathLike | Sequence[str] = (),
    unlabelled: Names | None = None,
    ratings: str | None = None,
    codebook: CodebookLike | None = None,
    credit: str = "",
    terms_of_use: str = "",
    sheet: str | None = None,
    encoding: str | None = None,
    text_column: Names = "text",
    label_column: str | None = None,
    domain_column: str = "domain",
    seed: int = 0,
) -> Bundle:
    """Tune and train a model that others can adapt.

    Rows with no label count towards domain vectors, and are otherwise left out.

    Args:
        data: A table or its path, or just the texts.
        labels: One label per row, if `data` has no label column.
        domains: One domain per row. With neither these nor a column, there is one domain.
        model: `"linear"`; a transformer, `"frozen"` or fine-tuned as `"encoder"`; or on word
            vectors, `"average"`, `"cnn"` or `"bilstm"`.
        recipe: `"best"`, or `"paper"` for the features and tuning of the papers.
        head: `"dsbias"`, `"intercept"` (the paper's Base), `"dr"` or `"gr"`. Or a technique
            of your own: a subclass of `Head`, a `partial` of one, or its name as `module:Class`.
        dsnorm: Whether to centre the features in each domain, as is done if they are fixed.
        base: The transformer to start from, as a folder or a name on the Hugging Face Hub.
        vectors: A file of word vectors, or a transformer whose input embeddings serve.
        fusion: `"joint"` mixes domain vectors into the generic ones, `"fixed"` learns only that
            mix and the head, and `"none"` leaves them out.
        epochs: The most epochs that a network trains for.
        batch_size: The mean number of texts in a network's step.
        learning_rate: Of a network's layers, or of a DR, GR or own head on fixed features.
        reversal: The strength of GR's reversed gradient, or `"ramp"` for one that grows from 0.
        adversary: GR's domain classifier, `"linear"` or `"deep"`. The paper's recipe has a deep
            one at the strength 1, and ours a linear one with the ramp.
        sentence_width: The number of features that a CNN or a BiLSTM gives a text (default 300).
        max_terms: The most terms that a linear or frozen model keeps, for a smaller bundle. With 0,
            a frozen one has none.
        checkpoints: A folder where long training saves as it goes, and resumes from.
        exclude_terms: Words and phrases to keep out of the bundle, or a file with one a line.
        unlabelled: The labels that mean no label, such as `-1`. An empty list vouches that every
            label is a class, whatever it looks like.
        ratings: The column of labels, if they are numbers on a scale.
        codebook: A YAML file or a dict that gives the variable's classes or scale.
        credit, terms_of_use: For the model card, which keeps them when the bundle is adapted.
        sheet, encoding: For a file: the sheet to read or `"all"`, and an encoding that is not
            Unicode.
        text_column: The column of texts, or several to join.
        label_column, domain_column: The columns of labels (default `label`) and of domains.
        seed: Of every random choice.

    In the folder that `moda demo` leaves:

    >>> train("source.csv").classes
    ('negative', 'positive')
    """
    own_flags = {"dsnorm": dsnorm, "base": base, "vectors": vectors, "fusion": fusion}
    own_flags |= {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    own_flags |= {"reversal": reversal, "adversary": adversary}
    own_flags |= {"sentence_width": sentence_width, "max_terms": max_terms}
    options = training_options(
        model, recipe, head, exclude_terms, checkpoints, credit, terms_of_use, seed, **own_flags
    )
    check_used([options], own_flags)
    columns = (
        text_column,
        Scheme.of(label_column and [label_column], ratings, codebook),
        domain_column,
    )
    data = as_file(data, sheet, encoding)
    corpus = read_corpus(data, labels, domains, *columns, unlabelled, options.fusion != "none")
    return trained(corpus, options)


def trained(corpus: Corpus, options: Options) -> Bundle:
    if corpus.is_rated and (MODELS[options.model].trains_layers or not options.technique.convex):
        raise ModaError(
            "Ratings are learned by --model=linear, frozen or average, with --head=dsbias or "
            "intercept."
        )
    options = options.for_texts(corpus)
    trainer = resolve_name(f"moda_jax.training.{MODELS[options.model].trainer}")
    instrument, facts = trainer(corpus, options)
    check_converged(facts)
    # A base that Moda exported has seen labels of its own.
    inherited = (
        exported_sketches(locate(options.source)[1])
        if "base" in MODELS[options.model].takes
        else ()
    )
    seen = (*inherited, Sketch.of(corpus.keys))
    return Bundle((corpus.variable,), instrument, facts, trained_on=seen)


def check_converged(facts: TrainingFacts) -> None:
    if not facts.converged:
        warn("The solver stopped before it converged. Check the card's accuracies before use.")
