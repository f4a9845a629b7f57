"""The Keras models that are ported, each with a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .by_hand import CLASSES

keras, layers = tf.keras, tf.keras.layers


def application(name: str) -> tuple[Any, Any]:
    options = {"weights": None, "classes": CLASSES, "classifier_activation": None}
    model = getattr(keras.applications, name)(input_shape=(128, 128, 3), **options)
    return model, np.random.default_rng(0).random((8, 128, 128, 3), np.float32)


def on_tokens(body: Callable[[Any], Any]) -> tuple[Any, Any]:
    inputs = keras.Input([128], dtype="int32")
    model = keras.Model(inputs, layers.Dense(CLASSES)(body(layers.Embedding(8000, 256)(inputs))))
    return model, np.random.default_rng(0).integers(0, 8000, (16, 128), np.int32)


def lstm(x: Any) -> Any:
    return layers.LSTM(256)(layers.LSTM(256, return_sequences=True)(x))


def transformer(x: Any) -> Any:
    for _ in range(4):
        attended = layers.MultiHeadAttention(4, 64, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        mixed = layers.Dense(256)(layers.Dense(1024, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(mixed))
    return layers.GlobalAveragePooling1D()(x)


MODELS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "ResNet50": lambda: application("ResNet50"),
    "MobileNetV2": lambda: application("MobileNetV2"),
    "EfficientNetB0": lambda: application("EfficientNetB0"),
    "ConvNeXtTiny": lambda: application("ConvNeXtTiny"),
    "LSTM": lambda: on_tokens(lstm),
    "Transformer": lambda: on_tokens(transformer),
}
