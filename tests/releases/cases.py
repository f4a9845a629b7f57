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
    "tf.nn.softmax_cross_entropy_with_logits(labels=x[:1], logits=x[1:])": [[0.25, 0.75], [1, 2]],
}
