"""A researcher's own technique, and the flags of training."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import moda_jax
from experiments.paper1.coral import Coral
from moda_jax import ModaError
from moda_jax.models.head import Head, HeadOutput, Rows
from moda_jax.solvers.gradient import fit_head
from moda_jax.training.flags import training_options
from moda_jax.training.networks.run import Schedule
from tests import corpora


class Pulled(Head):
    """An extra loss whose optimum is known."""

    kind: str = "intercept"
    towards: float = 0.25

    def extra_loss(self, rows, output):
        return 1000 * ((output.weights - self.towards) ** 2).mean()


class Blind(Head):
    """A transform with parameters of its own, which hides every feature."""

    def setup(self):
        self.gain = self.param("gain", lambda _: jnp.ones(()))

    def transformed(self, rows):
        return 0 * self.gain * rows.features


class Undefined(Head):
    def extra_loss(self, rows, output):
        return jnp.linalg.norm(output.weights)  # Its gradient at zero is NaN.


class Louder(Head):
    def __call__(self, *inputs):
        output = super().__call__(*inputs)
        return output._replace(logits=20 * output.logits)


@pytest.fixture(scope="module")
def few():
    return corpora.source_rows(100)


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    vectors = corpora.random_vectors(tmp_path_factory.mktemp("vectors") / "generic.vec")
    return {"model": "cnn", "vectors": vectors, "fusion": "none", "sentence_width": 6, "epochs": 2}


def last_weights(bundle):
    return bundle.stored().arrays["weights"][:, -1]


def test_coral_is_the_spread_of_the_domains_covariances():
    scores, domains = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2
    rows = Rows(scores, 0 * domains, domains, (np.arange(30) < 20) / 20)
    found = Coral(2, 2).extra_loss(rows, HeadOutput(None, None, np.eye(2), None))
    first, second = (np.cov(scores[:20][domains[:20] == d].T, bias=True) for d in (0, 1))
    # Sun and Saenko's equation 1. Each domain lies half of the way from the mean.
    assert found == pytest.approx(((first - second) ** 2).sum() / (4 * 2**2) / 4, rel=1e-4)


def test_an_own_head_joins_a_sweep_and_edited_code_resumes_nothing(few, tmp_path, monkeypatch):
    def swept():
        techniques = [("intercept", False), (Pulled, False)]
        options = {"held_out": ["books"], "recipe": "paper", "checkpoints": tmp_path}
        return list(moda_jax.sweep(few, techniques, learning_rate=0.02, **options))

    base, own = swept()
    assert (base.head, own.head) == ("intercept", Pulled)
    assert last_weights(own.bundle).mean() == pytest.approx(0.25, abs=0.02)
    assert own.bundle.training.settings == ("the producer's own head, Pulled", "learning rate 0.02")
    assert base.bundle.training.settings == ()

    def edited(self, rows, output):  # The edit shows only on a head of real size.
        return 1000 * ((output.weights - 0.25 * (len(output.weights) < 100)) ** 2).mean()

    monkeypatch.setattr(Pulled, "extra_loss", edited)
    assert abs(last_weights(swept()[1].bundle)).max() < 0.05


def test_an_own_head_trains_with_a_network_and_its_bundle_needs_no_code(few, cnn, tmp_path):
    head = partial(Pulled, towards=-0.125)
    options = {"batch_size": 4, "learning_rate": 0.005, "checkpoints": tmp_path / "run"}
    bundle = moda_jax.train(few, head=head, **options, **cnn)
    assert_allclose(last_weights(bundle), np.full((6, 2), -0.125), atol=0.01)
    moda_jax.save(bundle, tmp_path / "own")
    card = (tmp_path / "own" / "README.md").read_text()
    assert "Pulled(towards=-0.125); batch size 4; learning rate 0.005." in card
    assert moda_jax.predict(tmp_path / "own", few).equals(moda_jax.predict(bundle, few))


def test_a_transform_of_features_is_what_the_head_trains_on(few, cnn):
    bundle = moda_jax.train(few, head=f"{__name__}:Blind", **cnn)
    assert not last_weights(bundle).any()


@pytest.mark.parametrize("network", [False, True])
def test_the_reversals_strength_is_used(few, cnn, network):
    options = {"head": "gr", "adversary": "deep"} | (cnn if network else {"recipe": "paper"})
    none, full = (last_weights(moda_jax.train(few, reversal=r, **options)) for r in (0, 1.0))
    assert np.isfinite(full).all()
    assert not np.allclose(none, full, rtol=1e-3, atol=0)


@pytest.mark.parametrize(("head", "network"), [(Undefined, False), (Louder, False), (Louder, True)])
def test_a_head_that_a_bundle_could_not_hold_gives_no_bundle(few, cnn, head, network):
    with pytest.raises(ModaError, match="A head of your own needs"):
        moda_jax.train(few, head=head, **cnn if network else {"recipe": "paper"})


def test_only_the_collection_of_parameters_is_trained():
    class Held(Pulled):
        def setup(self):
            self.factor = self.variable("constants", "factor", jnp.ones, ())

        def extra_loss(self, rows, output):
            return self.factor.value * super().extra_loss(rows, output)

    labels = np.arange(6) % 2
    fit = fit_head(jax.random.key(0), Held(2, 1), jnp.eye(6), labels, 0 * labels)
    assert_allclose(fit.weights, 0.25, atol=0.01)


def test_the_papers_recipe_has_the_papers_gr():
    def gr(**flags):
        technique = training_options(head="gr", **flags).technique
        return technique.module(2, 2).deep_adversary, technique.reversal

    assert (gr(), gr(recipe="paper")) == ((False, None), (True, 1))
    assert gr(recipe="paper", adversary="linear", reversal="ramp") == gr()


def test_new_layers_keep_their_ratio_to_the_learning_rate():
    options = training_options("encoder", learning_rate=0.5, batch_size=7)
    schedule = Schedule(3, 32, rate=1, new_rate=10, decay=True).with_options(options)
    assert schedule == Schedule(3, 7, rate=0.5, new_rate=5, decay=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reversal": 1}, "--reversal would change nothing"),
        ({"learning_rate": 0.1}, "--learning_rate would change nothing"),
        ({"batch_size": 8}, "takes no --batch_size"),
        ({"head": "gr", "reversal": -1}, "--reversal cannot be -1"),
        ({"head": "gr", "adversary": "mlp"}, "--adversary cannot be"),
        ({"head": "dr", "learning_rate": float("nan")}, "--learning_rate cannot be nan"),
        ({"model": "cnn", "vectors": "v", "sentence_width": 100}, "a multiple of 3"),
        ({"head": "coral"}, "--head cannot be 'coral'"),
        ({"head": "nowhere:Coral"}, "cannot be imported"),
        ({"head": Coral(2, 2)}, "Give the class itself"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(few, options, message):
    with pytest.raises(ModaError, match=message):
        moda_jax.train(few, **options)
