import pytest
import tensorflow as tf


@pytest.fixture(autouse=True)
def seeded_and_in_float64(keras_in_float64):
    tf.keras.utils.set_random_seed(0)
    yield
    tf.random.set_seed(None)
