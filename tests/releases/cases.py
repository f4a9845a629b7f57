"""Where releases differ, as source text that runs on TensorFlow and on a `compat` namespace.

Each is a function of `x`, with the float64 point at which it is differentiated.
"""

CASES = {
    "tf.math.xlogy(x, x)": [0, 2],
    "tf.math.xlog1py(x, x + 1)": [0, 2],
    "tf.math.reduce_euclidean_norm(x, 1)": [[0, 0], [3, 4]],
    "tf.norm(x)": [0, 0],
    "tf.dynamic_stitch([[0, 0]], [x])": [1, 2],
    "tf.tensor_scatter_nd_update(x * 0, [[0], [0]], x)": [1, 2],
    "tf.math.cumprod(x)": [2, 0, 3],
    "tf.math.cumprod(x, exclusive=True, reverse=True)": [2, 0, 3],
    "tf.clip_by_norm(x, -1.0)": [3, 4],
    "tf.clip_by_norm(x, float('inf'))": [3, 4],
    "tf.math.digamma(x)": [0, 2],
    "slope(tf, tf.nn.elu, x)": [0, -1],
    "slope(tf, lambda x, nn=tf.nn: nn.moments(x, [0])[1], x)[:1]": [1, 3],
    "tf.keras.losses.binary_crossentropy(tf.ones_like(x), x)": [0.25, 0.5],
    "tf.nn.softmax_cross_entropy_with_logits(labels=x[:1], logits=x[1:])": [[0.25, 0.75], [1, 2]],
}


def slope(tf, function, x):
    with tf.GradientTape() as tape:
        y = function(x)
    return tape.gradient(y, x)
