from itertools import count, islice

from moda_jax.runtime.threads import ordered_map


def test_results_come_in_order_and_an_endless_input_is_read_only_a_little_ahead():
    numbers = count()
    assert list(islice(ordered_map(lambda n: n * n, numbers), 50)) == [n * n for n in range(50)]
    assert next(numbers) <= 60
