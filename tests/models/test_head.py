import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from moda_jax.models.head import Head

FEATURES = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
DOMAINS = np.arange(6) % 3


def random_params(head):
    rng = np.random.default_rng(1)
    params = head.init(jax.random.key(0), FEATURES, DOMAINS)
    return jax.tree.map(lambda leaf: jnp.asarray(rng.normal(size=leaf.shape), float), params)


def test_dr_is_equation_2():
    head = Head(2, 3, "dr")
    params = random_params(head)
    first, second, weights = (params["params"][name] for name in ("Dense_0", "Dense_1", "weights"))
    hidden = np.tanh(np.eye(3)[DOMAINS] @ first["kernel"] + first["bias"])
    expected = FEATURES @ weights + hidden @ second["kernel"] + second["bias"]
    assert_allclose(head.apply(params, FEATURES, DOMAINS).logits, expected, atol=1e-4)


def test_gr_reverses_the_domain_gradient_for_the_shared_factor_only():
    head = Head(2, 3, "gr")
    params = random_params(head)
    found = jax.grad(lambda p: head.apply(p, FEATURES, DOMAINS, reversal=0.5).domain_logits.sum())(
        params
    )
    plain = jax.grad(lambda p: (FEATURES @ p["shared"] @ p["adversary"]).sum())(params["params"])
    assert_allclose(found["params"]["shared"], -0.5 * plain["shared"], atol=1e-4)
    assert_allclose(found["params"]["adversary"], plain["adversary"], atol=1e-4)
