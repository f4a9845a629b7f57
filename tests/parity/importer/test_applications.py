"""One model of each family in `keras.applications`, with random weights. Only a sweep runs them."""

import numpy as np
import pytest
import tensorflow as tf

from .twins import assert_ports
from .zoo import normal

# With the least size of image that each takes.
FAMILIES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}


@pytest.mark.sampled(0)
@pytest.mark.parametrize("name", FAMILIES)
def test_family(name):
    shape = (FAMILIES[name], FAMILIES[name], 3)
    model = getattr(tf.keras.applications, name)(weights=None, input_shape=shape, classes=5)
    assert_ports(model, np.abs(normal(4, *shape)) * 50, tolerance=1e-6)
