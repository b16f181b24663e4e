"""The encoder's peers, set up as their documentation advises."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

Scorer = Callable[[Sequence[str]], object]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_RANDOM_SIZES = {"random-base": (768, 12), "random-mini": (384, 6), "random-tiny": (24, 1)}
_MOST_ROWS, _MOST_TOKENS = (256, 32_768) if DEVICE == "cuda" else (32, 2048)


def save_classifier(base: str, texts: list[str], folder: Path) -> None:
    """A model with a random last layer. The `texts` give a random model its tokenizer."""
    if base in _RANDOM_SIZES:
        width, layers = _RANDOM_SIZES[base]
        tokenizer = transformers.BertTokenizer().train_new_from_iterator(texts, 30_000)
        config = transformers.BertConfig(
            hidden_size=width, num_hidden_layers=layers, intermediate_size=4 * width
        )
        model = transformers.BertForSequenceClassification(config)
    else:
        tokenizer = AutoTokenizer.from_pretrained(base)
        model = AutoModelForSequenceClassification.from_pretrained(base)
    tokenizer.model_max_length, tokenizer.model_input_names = 512, ["input_ids", "attention_mask"]
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


def sorted_batches(tokenizer: Any, texts: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """Batches of texts of like length, which need next to no padding."""
    waiting = sorted(tokenizer(list(texts), truncation=True)["input_ids"], key=len, reverse=True)
    while waiting:
        rows = min(_MOST_ROWS, _MOST_TOKENS // len(waiting[0]))
        yield dict(tokenizer.pad({"input_ids": waiting[:rows]}, return_tensors="np"))
        del waiting[:rows]


def pytorch(folder: Path, precision: str) -> Scorer:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = _model(folder).to(DEVICE, getattr(torch, precision))

    @torch.inference_mode()
    def score(texts: Sequence[str]) -> object:
        batches = (_tensors(batch) for batch in sorted_batches(tokenizer, texts))
        return torch.cat([model(**batch).logits for batch in batches]).cpu()

    return score


def onnx_runtime(folder: Path) -> Scorer:
    import onnxruntime

    tokenizer, path = AutoTokenizer.from_pretrained(folder), folder / "model.onnx"
    example = _tensors(next(sorted_batches(tokenizer, ["one", "and a few more"])))
    torch.onnx.export(
        _model(folder, attn_implementation="eager"),
        tuple(example.values()),
        path,
        input_names=list(example),
        dynamic_axes={name: {0: "rows", 1: "length"} for name in example},
        dynamo=False,
    )
    session = onnxruntime.InferenceSession(path)
    return lambda texts: [session.run(None, batch) for batch in sorted_batches(tokenizer, texts)]


def ctranslate2_int8(folder: Path) -> Scorer:
    import ctranslate2
    from transformers import AutoModel

    tokenizer, bare = AutoTokenizer.from_pretrained(folder), folder / "bare"
    AutoModel.from_pretrained(folder).save_pretrained(bare)
    tokenizer.save_pretrained(bare)
    converter = ctranslate2.converters.TransformersConverter(str(bare))
    converted = converter.convert(str(folder / "int8"), quantization="int8")
    encoder = ctranslate2.Encoder(converted, intra_threads=torch.get_num_threads())

    def score(texts: Sequence[str]) -> object:
        return [
            encoder.forward_batch(
                [row[mask > 0].tolist() for row, mask in zip(*batch.values(), strict=True)]
            )
            for batch in sorted_batches(tokenizer, texts)
        ]

    return score


def pytorch_epoch(
    folder: Path, precision: str, batch: int, by_length: bool
) -> Callable[[Sequence[str], np.ndarray], object]:
    """The work of Moda's epoch: mixed precision, clipping, AdamW, and a fixed word table.

    `by_length` sorts all the texts, which leaves less padding than any shuffled grouping would.
    """
    tokenizer, model = AutoTokenizer.from_pretrained(folder), _model(folder).to(DEVICE).train()
    model.get_input_embeddings().requires_grad_(False)
    learning = [param for param in model.parameters() if param.requires_grad]
    optimiser = torch.optim.AdamW(learning, 1e-5, fused=True)

    def epoch(texts: Sequence[str], labels: np.ndarray) -> object:
        tokens = tokenizer(texts, truncation=True)["input_ids"]
        order = np.argsort([*map(len, tokens)]) if by_length else np.arange(len(texts))
        for rows in np.split(order, range(batch, len(texts), batch)):
            inputs = tokenizer.pad({"input_ids": [tokens[n] for n in rows]}, return_tensors="np")
            with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16"):
                loss = model(**_tensors({**inputs, "labels": labels[rows]})).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(learning, 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    return epoch


def _model(folder: Path, attn_implementation: str = "sdpa") -> Any:
    return AutoModelForSequenceClassification.from_pretrained(
        folder, attn_implementation=attn_implementation
    ).eval()


def _tensors(batch: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.as_tensor(values, device=DEVICE) for name, values in batch.items()}
