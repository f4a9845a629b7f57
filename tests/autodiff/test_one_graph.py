"""Branches and loops under torch.export and fullgraph=True, against the same code run eagerly."""

import io

import pytest
import torch
from torch import nn
from torch.nn import functional

import tfgrad_torch as tg
from tests.running import assert_close


class Model(nn.Module):
    def __init__(self, code):
        super().__init__()
        torch.manual_seed(0)
        self.code, self.first, self.second = code, nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x, n):
        return self.code(self, x, n)


def branch(m, x, n):
    y, rest = tg.cond(
        n > 1,
        lambda: (
            tg.div_no_nan(m.first(x), x) + tg.xdivy(1, 2 + x * x),
            {"k": -(2**62) - 1, "no": None},
        ),
        lambda: (m.second(x).T.sin().T, {"k": n + 2**62 + 1, "no": None}),
    )
    assert rest["no"] is None
    return y * (rest["k"] % 7)


def passing_branch(m, x, n):
    return tg.cond(n, lambda: x, lambda: m.first(m.second(x)))


def chain_loop(m, x, n):
    """`c` starts as a constant, and depends on a parameter only from the third turn."""

    def body(i, a, rest):
        i += 1
        return i, tg.tanh(m.first(a + x)), [a * a, rest[0] + rest[1]]

    start = (0, torch.ones(2, 3), [torch.ones(2, 3), torch.ones(2, 3)])
    return m.second(tg.while_loop(lambda i, *_: i < n, body, start)[2][1])


def limited_loop(m, x, n):
    (y,) = tg.while_loop(
        lambda y: True, lambda y: y @ m.first.weight.T + m.first.bias, [torch.ones(3)], n
    )
    return y * m.second(x)


def branch_in_loop(m, x, n):
    def body(i, y):
        return i + 1, tg.cond(i % 2 == 0, lambda: m.first(y), lambda: m.second(y) * x)

    return tg.while_loop(lambda i, y: i < n, body, (0, x))[1]


def switch(m, x, n):
    return tg.switch_case(n, [lambda: m.first(x), lambda: m.second(x)], lambda: x * x)


def cases(m, x, n):
    return tg.case([(n > 2, lambda: m.first(x)), (n < 1, lambda: m.second(x))], lambda: -x, True)


def counted_loop(m, x, n):
    body = lambda i, y: (i + 1, m.first(y))  # noqa: E731
    y = tg.while_loop(lambda i, y: i < 2, body, (0, x))[1]
    return tg.while_loop(lambda i, y: i < 0, lambda i, y: (i + 1, m.second(y)), (0, y))[1]


def example(n=2):
    return torch.tensor([[1.0, 0, -2], [0.5, 3, 0]], requires_grad=True), torch.tensor(n)


def exported(model):
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, example()), file)
    return torch.export.load(file).module()


TRACERS = {
    "export": exported,
    "strict": lambda model: torch.export.export(model, example(), strict=True).module(),
    "aot": lambda model: torch.compile(model, backend="aot_eager", fullgraph=True),
    "inductor": lambda model: torch.compile(model, fullgraph=True),
}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def results(model, n):
    x, n = example(n)
    y = model(x, n)
    parameters = [p for _, p in sorted(model.named_parameters())]
    # As in TensorFlow, `gradients` has zeros where only another result of a loop is connected.
    if isinstance(model, Model):
        return y, tuple(tg.gradients(y.square().sum(), [x, *parameters]))
    return y, torch.autograd.grad(y.square().sum(), [x, *parameters])


def check(code, tracer, counts=(0, 1, 4)):
    traced = TRACERS[tracer](Model(code))
    for n in counts:
        assert_close(results(traced, n), results(Model(code), n))


@pytest.mark.parametrize(("code", "tracer"), [(passing_branch, "export"), (limited_loop, "aot")])
def test_every_path_has_the_eager_value_and_gradients(code, tracer):
    check(code, tracer)


def test_inductor_does_not_overwrite_a_loops_inputs():
    check(chain_loop, "inductor")


@pytest.mark.sampled(0)
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize(
    "op",
    [branch, passing_branch, chain_loop, limited_loop, branch_in_loop, switch, cases, counted_loop],
)
def test_each_form_under_each_tracer(op, tracer):
    check(op, tracer)


def test_export_unrolls_what_constants_decide():
    def code(m, x, n):
        def body(i, y, rows):
            return i + 1, torch.cat([y, m.first(y)]), rows.write(i, m.second(y).sum())

        start = (0, x, tg.TensorArray(tg.float32, 2))
        _, y, rows = tg.while_loop(lambda i, *_: i < 2, body, start)
        return y + rows.stack().sum()

    check(code, "export", counts=[0])


def test_an_exported_case_checks_its_predicates():
    def code(m, x, n):
        return tg.case([(n > 0, lambda: x), (n > 2, lambda: -x)], exclusive=True)

    program = exported(Model(code))
    for n, message in [(0, "there is no default"), (3, "exclusive allows only one")]:
        with pytest.raises(RuntimeError, match=message):
            program(*example(n))


def dropping(is_training):
    def code(m, x, n):
        return tg.cond(n > 0, lambda: functional.dropout(m.first(x), 0.5, is_training), lambda: x)

    return code


def noisy_loop(m, x, n):
    return tg.while_loop(lambda y: y.sum() < n, lambda y: y * tg.random.uniform([3]), [x])[0]


def complex_loop(m, x, n):
    return tg.while_loop(lambda y: y.real.sum() < n, lambda y: y * y, [x * 1j])[0]


def array_loop(m, x, n):
    start = (0, tg.TensorArray(tg.float32, 2))
    return tg.while_loop(lambda i, a: i < n, lambda i, a: (i + 1, a.write(i, x)), start)[1].stack()


@pytest.mark.sampled(3)
@pytest.mark.parametrize("tracer", ["export", "aot"])
@pytest.mark.parametrize(
    ("code", "message"),
    [
        (dropping(True), "cond: a branch or body draws random numbers"),
        (noisy_loop, "while_loop: a branch or body draws random numbers"),
        (complex_loop, "while_loop: PyTorch cannot differentiate .* complex"),
        (array_loop, "while_loop: a loop variable is a TensorArray"),
    ],
)
def test_what_pytorch_would_get_wrong_is_refused(code, message, tracer):
    with pytest.raises(Exception, match=message):
        TRACERS[tracer](Model(code))(*example())


def test_dropout_is_taken_when_it_is_off_or_has_no_gradient():
    exported(Model(dropping(False)))
    with torch.no_grad():
        assert TRACERS["aot"](Model(dropping(True)))(*example()).shape == (2, 3)


def test_a_program_exported_without_gradients_refuses_one_that_it_would_get_wrong():
    with torch.no_grad():
        program = exported(Model(dropping(True)))
    y = program(*example())
    with pytest.raises(NotImplementedError, match="draws random numbers"):
        y.sum().backward()


def test_without_fullgraph_the_code_has_no_restrictions():
    def code(m, x, n):
        return tg.while_loop(lambda y: len(y) < n, lambda y: torch.cat([y, m.first(y)]), [x])[0]

    assert torch.compile(Model(code), backend="eager")(*example(5)).shape == (8, 3)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.parametrize("code", [passing_branch, limited_loop, switch, cases])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_jit_trace_refuses_an_input_that_takes_another_path(code):
    traced = torch.jit.trace(Model(code), example())
    x, n = example()
    assert_close(traced(3 * x, n), Model(code)(3 * x, n))
    with pytest.raises(RuntimeError, match="this input takes another path"):
        traced(*example(0))


def cubic_branch(m, x, n):
    return tg.cond(n > 0, lambda: m.first(x) ** 3, lambda: x)


@pytest.mark.parametrize(
    "code", [cubic_branch, pytest.param(branch_in_loop, marks=pytest.mark.sampled(0))]
)
@pytest.mark.parametrize("tracer", ["export", "eager"])
def test_a_second_derivative_is_refused_and_not_taken_for_a_constant(code, tracer):
    model, (x, n) = Model(code), example()
    eager = torch.compile(model, backend="eager", fullgraph=True)
    traced = exported(model) if tracer == "export" else eager
    (slope,) = tg.gradients(traced(x, n), x)
    assert_close(slope, tg.gradients(model(x, n), x)[0])
    for source in (x, dict(traced.named_parameters()).values()):
        with pytest.raises(NotImplementedError, match="no second derivative"):
            tg.gradients(slope.square().sum() + x.sum(), source)
