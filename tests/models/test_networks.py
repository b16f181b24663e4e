import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from moda_jax.models.bilstm import BiLSTM
from moda_jax.models.cnn import CNN
from moda_jax.models.fusion import Fusion
from moda_jax.models.head import Head
from moda_jax.models.layers import dropout, fold_in, product

RNG = np.random.default_rng(0)
SEGMENTS = np.array([[0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 2, -1], [0, 0, *[-1] * 10]])
VECTORS = RNG.normal(size=(2, 12, 5)).astype(np.float32)


def tensor(values):
    return torch.tensor(np.array(values), requires_grad=True)


def test_fusion_is_the_papers_convolution_over_interleaved_vectors():
    generic, domain = RNG.normal(size=(2, 7, 6)).astype(np.float32)
    found = Fusion().apply({"params": {"alpha": 0.7145, "beta": 0.3994}}, generic, domain)
    interleaved = torch.tensor(np.stack([generic, domain], -1).reshape(7, 1, 12))
    expected = torch.conv1d(interleaved, torch.tensor([[[0.7145, 0.3994]]]), stride=2)
    assert_allclose(found, expected[:, 0], atol=1e-6)


def torch_cnn(params, document):
    responses = []
    kernels, biases = params["kernel"].reshape(12, 4, 5).split([3, 4, 5]), params["bias"].split(4)
    for kernel, bias in zip(kernels, biases, strict=True):
        padded = torch.nn.functional.pad(document.T, ((len(kernel) - 1) // 2, len(kernel) // 2))
        responses.append(torch.conv1d(padded, kernel.permute(1, 2, 0), bias))
    return torch.cat(responses).relu().amax(1)


def torch_bilstm(params, document):
    weights = {}
    for name, end in (("forward", ""), ("backward", "_reverse")):
        weights[f"weight_ih_l0{end}"] = params["states"][name]["kernel"]
        weights[f"weight_hh_l0{end}"] = params["states"][f"{name}_recurrent"].T
        weights[f"bias_ih_l0{end}"] = params["states"][name]["bias"]
        weights[f"bias_hh_l0{end}"] = torch.zeros(16, dtype=document.dtype)
    lstm = torch.nn.LSTM(5, 4, bidirectional=True, dtype=document.dtype)
    return torch.func.functional_call(lstm, weights, document)[0].amax(0)


@pytest.mark.parametrize(
    ("module", "reference"), [(CNN(4), torch_cnn), (BiLSTM(4, reverse_only=True), torch_bilstm)]
)
def test_packed_and_padded_documents_match_pytorch_on_each_alone(module, reference):
    shapes = jax.eval_shape(module.init, jax.random.key(0), VECTORS, SEGMENTS)["params"]
    params = jax.tree.map(lambda like: RNG.normal(size=like.shape).astype(np.float32), shapes)

    def loss(params, vectors):
        features = module.apply({"params": params}, vectors, SEGMENTS, 3)
        return (features**2).sum(), features

    gradients, features = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(params, VECTORS)
    theirs, vectors = jax.tree.map(tensor, (params, VECTORS))
    for row, slot in [(0, 0), (0, 1), (0, 2), (1, 0)]:
        expected = reference(theirs, vectors[row, SEGMENTS[row] == slot])
        assert_allclose(features[row, slot], expected.detach(), atol=1e-5)
        (expected**2).sum().backward()
    assert not features[1, 1:].any()
    for ours, other in zip(*map(jax.tree.leaves, (gradients, (theirs, vectors))), strict=True):
        assert_allclose(ours, other.grad, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_a_products_gradients(precision, tolerance):
    operands, subscripts = (VECTORS, VECTORS[:, :7] + 1), "rqd,rkd->rqk"
    found = jax.grad(lambda both: jnp.sin(product(subscripts, *both, precision) / 4).sum())(
        operands
    )
    expected = jax.grad(lambda both: jnp.sin(jnp.einsum(subscripts, *both) / 4).sum())(operands)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=tolerance)


def test_dropout_is_unbiased_independent_and_by_row():
    seeds, ones = jnp.arange(4, dtype=jnp.uint32), jnp.ones((4, 20_000))
    masks = np.concatenate([dropout(ones, 0.2, fold_in(seeds, use)) for use in (0, 1)])
    assert_allclose(np.unique(masks), [0, 1.25])
    assert_allclose(masks.mean(1), 1, atol=0.015)
    assert_allclose(np.corrcoef([*masks, np.roll(masks[0], 1)]), np.eye(9), atol=0.03)
    assert_allclose(dropout(ones[2:], 0.2, fold_in(seeds[2:], 0)), masks[2:4])


def test_gradient_reversal_reaches_the_network_behind_the_head():
    head, features, domains = Head(2, 3, "gr", 4), jnp.array(VECTORS[0]), np.arange(12) % 3
    params = jax.tree.map(lambda v: v + 0.1, head.init(jax.random.key(0), features, domains))
    found = jax.grad(lambda x: head.apply(params, x, domains, None, 0.5).domain_logits.sum())(
        features
    )
    forward = params["params"]["shared"] @ params["params"]["adversary"]
    assert_allclose(found[0], -0.5 * forward.sum(1), atol=1e-6)
