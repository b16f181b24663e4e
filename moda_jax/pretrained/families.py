"""How Transformers names the settings and the arrays of each family, beside our names."""

from typing import Literal, NamedTuple


class ModelFamily(NamedTuple):
    """`settings` and `modules` map our names to theirs. `{}` is a layer's number.

    `pooler` is the dense layer before a classifier, and `pooling` its activation.
    """

    architecture: str
    prefix: str
    settings: dict[str, str]
    modules: dict[str, str]
    pooler: str
    classifier: str
    pooling: Literal["tanh", "relu"]
    positions_follow_padding: bool = False


_BERT = ModelFamily(
    "BertForSequenceClassification",
    "bert.",
    {
        "vocabulary": "vocab_size",
        "width": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "feed_forward": "intermediate_size",
        "positions": "max_position_embeddings",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    },
    {
        "query": "encoder.layer.{}.attention.self.query",
        "key": "encoder.layer.{}.attention.self.key",
        "value": "encoder.layer.{}.attention.self.value",
        "mix": "encoder.layer.{}.attention.output.dense",
        "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
        "up": "encoder.layer.{}.intermediate.dense",
        "down": "encoder.layer.{}.output.dense",
        "output_norm": "encoder.layer.{}.output.LayerNorm",
    },
    pooler="bert.pooler.dense",
    classifier="classifier",
    pooling="tanh",
)
_ROBERTA = _BERT._replace(
    architecture="RobertaForSequenceClassification",
    prefix="roberta.",
    pooler="classifier.dense",
    classifier="classifier.out_proj",
    positions_follow_padding=True,
)
_DISTILBERT = ModelFamily(
    "DistilBertForSequenceClassification",
    "distilbert.",
    {
        "vocabulary": "vocab_size",
        "width": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "feed_forward": "hidden_dim",
        "positions": "max_position_embeddings",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
    },
    {
        "query": "transformer.layer.{}.attention.q_lin",
        "key": "transformer.layer.{}.attention.k_lin",
        "value": "transformer.layer.{}.attention.v_lin",
        "mix": "transformer.layer.{}.attention.out_lin",
        "attention_norm": "transformer.layer.{}.sa_layer_norm",
        "up": "transformer.layer.{}.ffn.lin1",
        "down": "transformer.layer.{}.ffn.lin2",
        "output_norm": "transformer.layer.{}.output_layer_norm",
    },
    pooler="pre_classifier",
    classifier="classifier",
    pooling="relu",
)

FAMILIES = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA._replace(architecture="XLMRobertaForSequenceClassification"),
}

WORDS, POSITIONS = "transformer/words/generic", "transformer/positions"
DOMAIN_WORDS = "transformer/words/domain"
TOKEN_TYPES = "embeddings.token_type_embeddings.weight"


def array_names(family: ModelFamily, layers: int, classifier: bool) -> dict[str, str]:
    """Our name for each array, and its name in the file of a classifier."""
    modules = {"transformer/norm": f"{family.prefix}embeddings.LayerNorm"}
    for layer in range(layers):
        for ours, theirs in family.modules.items():
            modules[f"transformer/layer_{layer}/{ours}"] = family.prefix + theirs.format(layer)
    if classifier:
        modules |= {"pooler": family.pooler, "classifier": family.classifier}
    names = {
        WORDS: f"{family.prefix}embeddings.word_embeddings.weight",
        POSITIONS: f"{family.prefix}embeddings.position_embeddings.weight",
    }
    for ours, theirs in modules.items():
        names[f"{ours}/{'scale' if ours.endswith('norm') else 'kernel'}"] = f"{theirs}.weight"
        names[f"{ours}/bias"] = f"{theirs}.bias"
    return names
