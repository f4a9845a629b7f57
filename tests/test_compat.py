"""`compat`: reading a version, and namespaces side by side."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from inspect import signature

import pytest
import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg


def entropy_gradient(api):
    p = torch.zeros(1, requires_grad=True)
    return torch.autograd.grad(api.xlogy(p, p), p)[0].item()


@pytest.mark.parametrize("version", ["1.15.5", "2.9.1", "2.21", "2.21.0", "2.21.0-rc1"])
def test_every_release_up_to_2_21_is_one_column(version):
    assert tg.compat(version) is tg.compat("2.21")


@pytest.mark.parametrize("version", ["2.22.0", "2.22.3", "2.22.0rc0", "2.22.0-dev20260101"])
def test_2_22_is_the_other(version):
    assert tg.compat(version) is tg.compat("2.22") is not tg.compat("2.21")


@pytest.mark.parametrize(
    "version", ["2.23.0", "2.100", "3.0", "2", "", "latest", "2.x", 2.21, None]
)
def test_later_and_unreadable_versions_are_refused(version):
    with pytest.raises(ValueError, match=r"known ones are up to 2\.21, 2\.22$"):
        tg.compat(version)


def test_the_message():
    with pytest.raises(ValueError) as caught:
        tg.compat("2.23.0")
    assert_expected_inline(
        str(caught.value),
        """compat: release is '2.23.0', but the known ones are up to 2.21, 2.22""",
    )


def test_a_namespace_has_the_whole_api_with_the_same_signatures():
    namespace = tg.compat("2.22")
    assert {name for name in dir(namespace) if not name.startswith("_")} == set(tg.__all__) - {
        "Namespace"
    }
    for name in set(tg.__all__) - {"Namespace"}:
        ours, theirs = getattr(tg, name), getattr(namespace, name)
        assert ours is theirs or signature(ours) == signature(theirs), name


def test_namespaces_work_side_by_side_across_threads():
    apis = [tg, tg.compat("2.21"), tg.compat("2.22")] * 50
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(entropy_gradient, apis)) == [0, 0, -torch.inf] * 50


def test_namespaces_work_side_by_side_under_compile():
    old = tg.compat("2.21")

    @torch.compile(backend="aot_eager", fullgraph=True)
    def both(p, q):
        return old.xlogy(p, p) + tg.compat("2.22.0").xlogy(q, q)

    p, q = torch.zeros(1, requires_grad=True), torch.zeros(1, requires_grad=True)
    assert [g.item() for g in torch.autograd.grad(both(p, q), (p, q))] == [0, -torch.inf]


def test_a_model_that_holds_a_namespace_can_be_copied_and_pickled():
    namespace = tg.compat("2.22")
    assert copy.deepcopy(namespace) is pickle.loads(pickle.dumps(namespace)) is namespace
