"""Every public piece of the core, as a function of data and parameters, beside a plain reference.

References are NumPy, SciPy or PyTorch in float64, and share no code with the pieces.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from scipy import linalg, optimize, sparse, special

from moda_jax import transforms
from moda_jax.models.adapter import Adapter
from moda_jax.models.bilstm import BiLSTM, BiLSTMStates
from moda_jax.models.cnn import CNN
from moda_jax.models.fusion import Fusion
from moda_jax.models.head import Head
from moda_jax.models.packed import Packed, max_pool, mean_pool
from moda_jax.models.transformer import Encoder, TextEncoder, Transformer, TransformerConfig
from moda_jax.solvers.corrected import fit_corrected
from moda_jax.solvers.gradient import fit_head
from moda_jax.solvers.kcca import fit_kcca
from moda_jax.solvers.logistic import fit_logistic
from moda_jax.solvers.lsa import lsa
from moda_jax.solvers.proximal import minimise
from moda_jax.solvers.refit import Ridges, fit_adapters
from moda_jax.solvers.rotation import fit_rotation
from moda_jax.sparse import SparseMatrix
from tests.models.test_networks import torch_bilstm, torch_cnn


class Piece(NamedTuple):
    """`accuracy` is the relative error that the piece may have in any type."""

    covers: tuple[Any, ...]
    function: Callable
    reference: Callable
    data: np.ndarray
    params: Any
    lacks: str = ""
    accuracy: float = 1e-6
    slope: float = 1.0  # Of the derivative, against the reference's.


def normal(*shape):
    return RNG.normal(size=shape)


def random_params(module, *inputs):
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs))["params"]
    return jax.tree.map(lambda like: normal(*like.shape) / 2, shapes)


RNG = np.random.default_rng(0)
ROWS, DOMAINS = normal(12, 4), np.arange(12) // 7
# No class has a third of the rows, or Adam would follow the rounding of a zero gradient.
LABELS = np.array([0, 1, 2, 0, 1, 1, 0, 0, 1, 2, 0, 1])
ONE_HOT, FREQUENCIES = np.eye(3)[LABELS], np.array([[0.5, 0.25, 0.25], [0.125, 0.125, 0.75]])
MATRIX = sparse.csr_array(np.round(4 * normal(12, 20)) / 4 * (normal(12, 20) > -1.2))
SEGMENTS, VECTORS = np.array([[0, 0, 0, 1, 1, -1]]), normal(1, 6, 5)
CONFIG = TransformerConfig(6, width=4, layers=1, heads=2, feed_forward=4, positions=6)
MASK, TOKENS = np.array([[1, 1, 1, 1, 0, 0]]), np.arange(6)[None]
# JAX remembers a NumPy constant in the width that it first gave it, even once 64 bits are enabled.
LABELS, DOMAINS, SEGMENTS, MASK, TOKENS = map(np.int32, (LABELS, DOMAINS, SEGMENTS, MASK, TOKENS))
FREQUENCIES = np.float32(FREQUENCIES)


def means_of(rows):
    return np.stack([rows[domain == DOMAINS].mean(0) for domain in (0, 1)])


def frequencies_of(weights, _):
    counts = np.eye(2)[DOMAINS].T @ (ONE_HOT * weights[:, None]) + 0.5
    return counts / counts.sum(1, keepdims=True)


def sparse_logits(weights, means):
    return transforms.dsnorm(SparseMatrix.from_scipy(MATRIX), means, DOMAINS) @ weights


def head_piece(kind, deep=False):
    head = Head(3, 2, kind, hidden=2, deep_adversary=deep)

    def function(rows, params):
        # At -1 the reversal is undone, so that the derivative is the reference's.
        output = head.apply({"params": params}, rows, DOMAINS, FREQUENCIES, -1.0)
        return jnp.concatenate([part for part in output[:2] if part is not None], 1)

    def reference(rows, p):
        if kind == "gr":
            shared = hidden = rows @ p["shared"]
            if deep:
                hidden = np.tanh(
                    shared @ p["adversary_layer"]["kernel"] + p["adversary_layer"]["bias"]
                )
            adversary = hidden @ p["adversary"] + p["domain_intercept"]
            return np.hstack([shared @ p["classifier"] + p["intercept"], adversary])
        if kind == "dr":
            hidden = np.tanh(p["Dense_0"]["kernel"][DOMAINS] + p["Dense_0"]["bias"])
            return rows @ p["weights"] + hidden @ p["Dense_1"]["kernel"] + p["Dense_1"]["bias"]
        return rows @ p["weights"] + p.get("intercept", np.log(FREQUENCIES)[DOMAINS])

    params = random_params(head, jnp.ones((12, 4)), DOMAINS, FREQUENCIES)
    return Piece((Head,), function, reference, ROWS, params)


def pooling_piece(pool, reduce):
    def reference(states, scale):
        return np.stack([reduce(scale * states[slot == SEGMENTS], 0) for slot in (0, 1)])

    return Piece((pool,), lambda x, w: pool(w * x, SEGMENTS, 2)[0], reference, VECTORS, normal(5))


def word_piece(module, in_torch, *covers, **limits):
    def reference(vectors, params):
        vectors, params = jax.tree.map(torch.tensor, (vectors, params))
        return np.stack([in_torch(params, vectors[slot == SEGMENTS]) for slot in (0, 1)])

    def function(vectors, params):
        return module.apply({"params": params}, vectors, SEGMENTS, 2)[0]

    params = random_params(module, jnp.ones(VECTORS.shape), SEGMENTS, 2)
    return Piece((type(module), *covers), function, reference, VECTORS, params, **limits)


def plain_transformer(words, p):
    def dense(name, inputs):
        return inputs @ layer[name]["kernel"].T + layer[name]["bias"]

    def norm(p, x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * p["scale"] + p["bias"]

    layer, states = p["layer_0"], norm(p["norm"], words[:4] + p["positions"][:4])
    q, k, v = (dense(name, states).reshape(4, 2, 2) for name in ("query", "key", "value"))
    weights = special.softmax(np.einsum("qhd,khd->hqk", q, k) / 2**0.5, -1)
    mixed = np.einsum("hqk,khd->qhd", weights, v).reshape(4, 4)
    states = norm(layer["attention_norm"], states + dense("mix", mixed))
    up = dense("up", states)
    return norm(layer["output_norm"], states + dense("down", up * special.ndtr(up)))


def encoder_piece(module, **limits):
    """The data is the table of word vectors, of which the text reads the first four."""
    is_packed, inputs = isinstance(module, Encoder), (TOKENS, MASK)
    params = random_params(module, *([Packed.from_mask(*inputs)] if is_packed else inputs))
    words = params["transformer"].pop("words")["generic"]

    def function(words, params):
        own = params["transformer"] | {"words": {"generic": words}}
        apply = partial(module.apply, {"params": params | {"transformer": own}})
        return apply(Packed.from_mask(*inputs))[0, 0] if is_packed else apply(*inputs).mean[0]

    def reference(words, p):
        states = plain_transformer(words, p["transformer"])
        if is_packed:
            return np.tanh(p["pooler"]["kernel"] @ states[0] + p["pooler"]["bias"])
        return states.mean(0)

    return Piece((type(module), Transformer, Packed), function, reference, words, params, **limits)


def softmax_fit(design, offset, ridges):
    """The logits at the optimum, where `design @ coefficients` are the flattened logits."""

    def logits(coefficients):
        return offset + (design @ coefficients).reshape(12, 3)

    def gradient(coefficients):
        errors = special.softmax(logits(coefficients), 1) - ONE_HOT
        return design.T @ errors.ravel() + ridges * coefficients

    return logits(optimize.root(gradient, np.zeros(len(ridges)), tol=1e-13).x)


def logistic(rows, l2):
    options = {"use_dsbias": True, "frequencies": FREQUENCIES, "tolerance": 1e-13, "max_steps": 99}
    return fit_logistic(rows, LABELS, 3, l2=l2, domains=DOMAINS, num_domains=2, **options).logits


def plain_logistic(rows, l2):
    offset = np.log(FREQUENCIES)[DOMAINS]
    return softmax_fit(np.kron(rows, np.eye(3)), offset, np.full(12, 12 * l2))[..., None]


def adapters(rows, scores):
    start, ridges = Adapter(jnp.ones(1), jnp.zeros(3)), Ridges(*jnp.ones((3, 1)))
    fit = fit_adapters(scores[:, None], rows, LABELS, jnp.ones((12, 1)), start, ridges, 1e-13, 99)
    return fit.outputs[..., 0]


def plain_adapters(rows, scores):
    scaled, terms = (scores - scores.mean(0)).reshape(-1, 1), rows - rows.mean(0)
    design = np.hstack([scaled, np.kron(np.c_[np.ones(12), terms], np.eye(3))])
    return softmax_fit(design, scores, np.ones(16))


def lasso(target, l1):
    def loss(outputs):
        return ((outputs - target) ** 2).sum(0) / 2

    zeros, options = jnp.zeros((12, 4)), {"tolerance": 1e-13, "max_steps": 99, "l2": 1.0}
    return minimise(lambda x: x, loss, zeros, zeros, curvature=1.0, l1=l1, **options).params


def adam(rows, rate):
    head = Head(3, 2, "intercept")
    return fit_head(jax.random.key(0), head, rows, LABELS, DOMAINS, steps=3, learning_rate=rate)[0]


def plain_adam(rows, rate):
    design, weights, first, second = np.c_[rows, np.ones(12)], np.zeros((5, 3)), 0, 0
    for step in (1, 2, 3):
        gradient = design.T @ (special.softmax(design @ weights, 1) - ONE_HOT) / 12
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        direction = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
        weights -= rate * (1 + np.cos(np.pi * (step - 1) / 3)) / 2 * direction
    return weights[:-1, :, None]


def kcca_piece(kernel):
    def function(first, second):
        return fit_kcca(jax.random.key(0), first, second, 2, kernel=kernel, ridge=1.0).correlations

    def smoother(rows):
        gram, size = rows @ rows.T, rows.shape[1]
        if kernel == "gaussian":
            distances = ((rows[:, None] - rows) ** 2).sum(2)
            gram, size = np.exp(-distances / (2 * np.median(distances[distances > 0]))), len(rows)
        gram = (np.eye(12) - 1 / 12) @ gram @ (np.eye(12) - 1 / 12)
        return linalg.solve(gram + np.trace(gram) / size * np.eye(12), gram)

    def reference(first, second):
        one, other = smoother(first), smoother(second)
        values, vectors = linalg.eig(one @ other)
        components = vectors[:, np.argsort(-values.real)[:2]].real.T
        return np.array([np.corrcoef(each, other @ each)[0, 1] for each in components])

    return Piece((fit_kcca,), function, reference, ROWS, ROWS[:, :3] ** 2 + normal(12, 3))


def singular_values(scale, _):
    matrix = SparseMatrix.from_scipy(MATRIX[:, :6])
    scaled = jax.tree.map(lambda a: a * scale if a.dtype.kind == "f" else a, matrix)
    return lsa(jax.random.key(0), scaled, 2, 1)[1]


ROUNDED = {"lacks": "jvp", "accuracy": 0.05}
SOLVED = {"lacks": "grad", "accuracy": 1e-3}


def corrected_mean(rows, labels):
    def loss(mean, row):
        return jnp.square(row - mean).sum()

    fit = fit_corrected(loss, jnp.zeros(4, rows.dtype), rows, labels, np.int32([0, 4, 8]), 0.25)
    return jnp.stack([fit.params, fit.std_errors])


def corrected_mean_by_hand(rows, labels):
    corrected = rows.copy()
    corrected[::4] += 4 * (labels - rows[::4])
    return np.stack([corrected.mean(0), corrected.std(0) / 12**0.5])


PIECES = {
    "label_frequencies": Piece(
        (transforms.label_frequencies,),
        lambda weights, _: transforms.label_frequencies(LABELS, 3, DOMAINS, 2, weights=weights),
        *(frequencies_of, 1 + ROWS[:, 0] ** 2, ()),
    ),
    "dsnorm": Piece(
        (transforms.dsnorm, transforms.domain_means),
        lambda x, w: transforms.dsnorm(x, w * transforms.domain_means(x, DOMAINS, 2), DOMAINS),
        *(lambda x, w: x - (w * means_of(x))[DOMAINS], ROWS, normal(4)),
    ),
    "dsbias": Piece(
        (transforms.dsbias,),
        lambda logits, frequencies: transforms.dsbias(logits, frequencies, DOMAINS),
        *(lambda x, w: x + np.log(w)[DOMAINS, :, None], normal(12, 3, 3), FREQUENCIES),
    ),
    "reverse_gradient": Piece(
        (transforms.reverse_gradient,),
        lambda x, w: jnp.multiply(*transforms.reverse_gradient((x, w), 0.5)),
        *(np.multiply, ROWS, normal(4)),
        slope=-0.5,
    ),
    "SparseMatrix": Piece(
        (SparseMatrix,),
        sparse_logits,
        *(lambda w, means: (MATRIX.toarray() - means[DOMAINS]) @ w, normal(20, 3), normal(2, 20)),
    ),
    "Adapter": Piece(
        (Adapter,),
        lambda rows, adapter: adapter.logits(rows[:, None, :3], rows),
        lambda rows, a: a.scale * rows[:, :3] + a.bias + rows @ a.weights,
        *(ROWS, Adapter(normal(1), normal(3), normal(4, 3))),
    ),
    "Fusion": Piece(
        (Fusion,),
        lambda both, params: Fusion().apply({"params": params}, *both),
        lambda both, p: p["alpha"] * both[0] + p["beta"] * both[1],
        *(normal(2, 3, 4), {"alpha": normal(), "beta": normal()}),
    ),
    **{f"Head-{kind}": head_piece(kind) for kind in ("dsbias", "dr", "gr")},
    "Head-deep-gr": head_piece("gr", deep=True),
    "mean_pool": pooling_piece(mean_pool, np.mean),
    "max_pool": pooling_piece(max_pool, np.max),
    "CNN": word_piece(CNN(4), torch_cnn),
    "BiLSTM": word_piece(BiLSTM(4), torch_bilstm, BiLSTMStates),
    "BiLSTM-fast": word_piece(BiLSTM(4, "bfloat16", reverse_only=True), torch_bilstm, **ROUNDED),
    "Encoder": encoder_piece(Encoder(CONFIG)),
    "TextEncoder-fast": encoder_piece(TextEncoder(CONFIG, "bfloat16"), **ROUNDED),
    "fit_logistic": Piece(
        (fit_logistic,), logistic, plain_logistic, ROWS, np.array(0.25), **SOLVED
    ),
    "fit_adapters": Piece(
        (fit_adapters, Ridges), adapters, plain_adapters, ROWS, normal(12, 3), **SOLVED
    ),
    "minimise": Piece(
        (minimise,),
        lasso,
        *(lambda x, l1: (x - x.clip(-l1, l1)) / 2, ROWS, np.array(0.5)),
        **SOLVED,
    ),
    "fit_head": Piece((fit_head,), adam, plain_adam, ROWS, np.array(0.125), accuracy=1e-4),
    "fit_kcca-linear": kcca_piece("linear"),
    "fit_kcca-gaussian": kcca_piece("gaussian"),
    "fit_rotation": Piece(
        (fit_rotation,),
        fit_rotation,
        *(lambda source, target: linalg.polar(source.T @ target)[0], ROWS, normal(12, 5)),
    ),
    "lsa": Piece(
        (lsa,),
        singular_values,
        *(lambda scale, _: scale * linalg.svdvals(MATRIX[:, :6].toarray())[:2], np.array(1.5), ()),
    ),
    "fit_corrected": Piece(
        (fit_corrected,), corrected_mean, corrected_mean_by_hand, ROWS, normal(3, 4)
    ),
}
