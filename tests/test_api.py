"""What users' programs and saved exports depend on. Lines may be added here, but none changed."""

import inspect

import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg
from tfgrad_torch._binding import PORTABLE_KERNELS


def bare(name, function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def test_nothing_is_public_by_accident():
    names = {name for name in vars(tg) if not name.startswith("_")}
    assert names - set(tg.__all__) == {"autodiff", "ops"}


def test_signatures():
    members = {name: getattr(tg, name) for name in tg.__all__}
    for prefix in ("default_gradient", "testing"):
        module = members.pop(prefix)
        members |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    members["functions"] = ", ".join(tg.functions.__all__)
    methods = inspect.getmembers(tg.GradientTape, inspect.isfunction)
    members |= {f"GradientTape.{name}": f for name, f in methods if not name.startswith("_")}
    members["UnconnectedGradients"] = ", ".join(tg.UnconnectedGradients.__members__)
    del members["Namespace"]
    lines = [
        f"{name}: {member}" if isinstance(member, str) else bare(name, member)
        for name, member in sorted(members.items())
    ]
    assert_expected_inline(
        "\n".join(lines),
        """\
GradientTape(persistent=False, watch_accessed_variables=True)
GradientTape.batch_jacobian(self, target, source, unconnected_gradients=<UnconnectedGradients.NONE: 'none'>, parallel_iterations=None, experimental_use_pfor=True)
GradientTape.gradient(self, target, sources, output_gradients=None, unconnected_gradients=<UnconnectedGradients.NONE: 'none'>)
GradientTape.jacobian(self, target, sources, unconnected_gradients=<UnconnectedGradients.NONE: 'none'>, parallel_iterations=None, experimental_use_pfor=True)
GradientTape.reset(self)
GradientTape.stop_recording(self)
GradientTape.watch(self, tensor)
UnconnectedGradients: NONE, ZERO
abs(x, name=None)
ceil(x, name=None)
clip_by_norm(t, clip_norm, axes=None, name=None)
compat(release)
cond(pred, true_fn, false_fn, name=None)
cumprod(x, axis=0, exclusive=False, reverse=False, name=None)
cumsum(x, axis=0, exclusive=False, reverse=False, name=None)
default_gradient.get_zeros_dtype(t)
default_gradient.ones_like(t)
default_gradient.shape_and_dtype(t)
default_gradient.supports_default_grad(t)
default_gradient.zeros_like(t)
div_no_nan(x, y, name=None)
divide_no_nan(x, y, name=None)
dynamic_partition(data, partitions, num_partitions, name=None)
dynamic_stitch(indices, data, name=None, *, size=None)
floor(x, name=None)
floormod(x, y, name=None)
functions: DivNoNan, DynamicPartition, DynamicStitch, MulNoNan, Nextafter, SegmentMax, SegmentMean, SegmentMin, SegmentProd, SegmentSum, UnsortedSegmentMax, UnsortedSegmentMean, UnsortedSegmentMin, UnsortedSegmentProd, UnsortedSegmentSqrtN, UnsortedSegmentSum, Xdivy, Xlog1py, Xlogy
gather(params, indices, validate_indices=None, axis=None, batch_dims=0, name=None)
gather_nd(params, indices, batch_dims=0, name=None, bad_indices_policy='')
gradients(ys, xs, grad_ys=None, name=None, *, stop_gradients=None, unconnected_gradients=<UnconnectedGradients.NONE: 'none'>, create_graph=True, colocate_gradients_with_ops=False, gate_gradients=False, aggregation_method=None)
l2_normalize(x, axis=None, epsilon=1e-12, name=None, dim=None)
maximum(x, y, name=None)
minimum(x, y, name=None)
mod(x, y, name=None)
mul_no_nan(x, y, name=None)
multiply_no_nan(x, y, name=None)
nextafter(x1, x2, name=None)
norm(tensor, ord='euclidean', axis=None, keepdims=None, name=None)
nth_element(input, n, reverse=False, name=None)
one_hot(indices, depth, on_value=None, off_value=None, axis=None, dtype=None, name=None)
parallel_dynamic_stitch(indices, data, name=None, *, size=None)
pow(x, y, name=None)
reciprocal(x, name=None)
reciprocal_no_nan(x, name=None)
reduce_euclidean_norm(input_tensor, axis=None, keepdims=False, name=None)
reduce_max(input_tensor, axis=None, keepdims=False, name=None)
reduce_mean(input_tensor, axis=None, keepdims=False, name=None)
reduce_min(input_tensor, axis=None, keepdims=False, name=None)
reduce_prod(input_tensor, axis=None, keepdims=False, name=None)
reduce_std(input_tensor, axis=None, keepdims=False, name=None)
reduce_sum(input_tensor, axis=None, keepdims=False, name=None)
reduce_variance(input_tensor, axis=None, keepdims=False, name=None)
round(x, name=None)
rsqrt(x, name=None)
scatter_nd(indices, updates, shape, bad_indices_policy='', name=None)
segment_max(data, segment_ids, name=None, *, num_segments=None)
segment_mean(data, segment_ids, name=None, *, num_segments=None)
segment_min(data, segment_ids, name=None, *, num_segments=None)
segment_prod(data, segment_ids, name=None, *, num_segments=None)
segment_sum(data, segment_ids, name=None, *, num_segments=None)
show_config()
softmax_cross_entropy_with_logits(labels, logits, axis=-1, name=None)
sqrt(x, name=None)
squared_difference(x, y, name=None)
stop_gradient(input, name=None)
tensor_scatter_nd_add(tensor, indices, updates, bad_indices_policy='', name=None)
tensor_scatter_nd_update(tensor, indices, updates, name=None)
testing.assert_matches_tf(torch_fn, tf_fn, inputs, *, upstream=None, order=1, trials=32, seed=0, rtol=None, atol=None)
top_k(input, k=1, sorted=True, index_type=torch.int32, name=None)
unsorted_segment_max(data, segment_ids, num_segments, name=None)
unsorted_segment_mean(data, segment_ids, num_segments, name=None)
unsorted_segment_min(data, segment_ids, num_segments, name=None)
unsorted_segment_prod(data, segment_ids, num_segments, name=None)
unsorted_segment_sqrt_n(data, segment_ids, num_segments, name=None)
unsorted_segment_sum(data, segment_ids, num_segments, name=None)
while_loop(cond, body, loop_vars, maximum_iterations=None, name=None, *, shape_invariants=None, parallel_iterations=10, back_prop=True, swap_memory=False)
xdivy(x, y, name=None)
xlog1py(x, y, name=None)
xlogy(x, y, name=None)""",
    )


def test_every_op_states_its_gradient():
    ops = [f for name in tg.__all__ if ".ops." in getattr(f := getattr(tg, name), "__module__", "")]
    assert len(ops) > 50
    assert [op.__name__ for op in ops if "Gradient" not in op.__doc__] == []


def test_schemas():
    schemas = [getattr(torch.ops.tfgrad, name).default._schema for name in sorted(PORTABLE_KERNELS)]
    assert_expected_inline(
        "\n".join(map(str, schemas)),
        """\
tfgrad::abs(Tensor x) -> Tensor
tfgrad::cumprod(Tensor x, int dim, bool exclusive, bool reverse, bool exact_at_zero) -> Tensor
tfgrad::div_no_nan(Tensor x, Tensor y) -> Tensor
tfgrad::div_no_nan_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::dynamic_partition(Tensor data, Tensor partitions, int num_partitions) -> Tensor[]
tfgrad::dynamic_partition_backward(Tensor[] grads, Tensor partitions) -> Tensor
tfgrad::dynamic_stitch(Tensor[] indices, Tensor[] data, SymInt? size, bool feed_overwritten) -> Tensor
tfgrad::dynamic_stitch_backward(Tensor grad, Tensor[] indices, int[] wanted, bool feed_overwritten) -> Tensor[]
tfgrad::floormod(Tensor x, Tensor y) -> Tensor
tfgrad::maximum(Tensor x, Tensor y) -> Tensor
tfgrad::minimum(Tensor x, Tensor y) -> Tensor
tfgrad::mul_no_nan(Tensor x, Tensor y) -> Tensor
tfgrad::mul_no_nan_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::nextafter(Tensor x, Tensor y) -> Tensor
tfgrad::nextafter_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::nth_element(Tensor input, SymInt n, bool reverse) -> Tensor
tfgrad::overwrite_rows(Tensor table, Tensor ids, Tensor updates, Tensor fed_ids) -> Tensor
tfgrad::pow(Tensor x, Tensor y) -> Tensor
tfgrad::reciprocal(Tensor x) -> Tensor
tfgrad::reduce_euclidean_norm(Tensor x, int[] dims, bool guards_zero) -> Tensor
tfgrad::reduce_prod(Tensor x) -> Tensor
tfgrad::row_ids(Tensor indices, SymInt[] sizes, bool is_nd, str policy, str caller) -> Tensor
tfgrad::rsqrt(Tensor x) -> Tensor
tfgrad::segment_gather(Tensor table, Tensor ids) -> Tensor
tfgrad::segment_max(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor
tfgrad::segment_max_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::segment_mean(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor
tfgrad::segment_mean_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::segment_min(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor
tfgrad::segment_min_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::segment_prod(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor
tfgrad::segment_prod_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::segment_sum(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor
tfgrad::softmax_cross_entropy_with_logits(Tensor labels, Tensor logits) -> Tensor
tfgrad::sqrt(Tensor x) -> Tensor
tfgrad::squared_difference(Tensor x, Tensor y) -> Tensor
tfgrad::top_k_indices(Tensor input, SymInt k) -> Tensor
tfgrad::unsorted_segment_max(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor
tfgrad::unsorted_segment_max_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::unsorted_segment_mean(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor
tfgrad::unsorted_segment_mean_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::unsorted_segment_min(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor
tfgrad::unsorted_segment_min_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::unsorted_segment_prod(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor
tfgrad::unsorted_segment_prod_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::unsorted_segment_sqrt_n(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor
tfgrad::unsorted_segment_sqrt_n_backward(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor
tfgrad::unsorted_segment_sum(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor
tfgrad::xdivy(Tensor x, Tensor y) -> Tensor
tfgrad::xdivy_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::xlog1py(Tensor x, Tensor y) -> Tensor
tfgrad::xlog1py_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::xlog1py_unguarded_dx(Tensor x, Tensor y) -> Tensor
tfgrad::xlog1py_unguarded_dx_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::xlogy(Tensor x, Tensor y) -> Tensor
tfgrad::xlogy_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)
tfgrad::xlogy_unguarded_dx(Tensor x, Tensor y) -> Tensor
tfgrad::xlogy_unguarded_dx_backward(Tensor grad, Tensor x, Tensor y, bool need_x, bool need_y) -> (Tensor, Tensor)""",
    )
