"""What callers see of every optimizer here, whether it updates weights or wraps others."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from .._core.arguments.plain import unwrapped
from .._core.torch_internals import is_step_observed
from .gradients import Gradients, Group, collected


class Interface(torch.optim.Optimizer):
    """`torch.optim.Optimizer`'s contract, and Keras's `apply_gradients`."""

    # True while `.grad` would be divided by a scale that the caller may not know of.
    _awaits_scale_loss = False

    def _loss_scale(self) -> Any:
        raise NotImplementedError

    def _step(self, gradients: Gradients) -> None:
        raise NotImplementedError

    def _apply(self, gradients: Gradients) -> None:
        """A step with what `apply_gradients` was given."""
        self._step(gradients)

    def _prepare_saving(self) -> list[Group]:
        """Completes the state. Returns, for each group, what to save in place of its entries."""
        raise NotImplementedError

    def _check_loaded(self, groups: list[Group], state: Mapping[Any, Any]) -> None:
        raise NotImplementedError

    def _take_loaded(self, groups: list[Group], state: Mapping[Any, Any]) -> None:
        raise NotImplementedError

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """PyTorch's wrapper runs hooks and labels the step, which is a tenth of a small one."""
        wrapped = torch.optim.Optimizer.profile_hook_step(func)

        @functools.wraps(func)
        def step(self: Interface, *args: Any, **kwargs: Any) -> Any:
            is_needed = torch.compiler.is_compiling() or is_step_observed(self)
            return (wrapped if is_needed else func)(self, *args, **kwargs)

        return step

    def scale_loss(self, loss: Tensor) -> Tensor:
        """The loss to differentiate. A step divides the gradients by the same scale."""
        self._awaits_scale_loss = False
        return loss * self._loss_scale()

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Tensor]],
        global_step: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        """One step with these gradients, in place of `.grad`. `None` is skipped; zeros are not."""
        self.step(grads_and_vars=[(g, unwrapped(weight)) for g, weight in grads_and_vars])
        if global_step is not None:
            global_step += 1

    def step(
        self,
        closure: Callable[[], Any] | None = None,
        *,
        grads_and_vars: list[tuple[Any, Tensor]] | None = None,
    ) -> Any:
        """One step with each parameter's `.grad`."""
        owner = type(self).__name__
        if not torch.compiler.is_compiling() and _is_capturing():
            raise RuntimeError(
                f"{owner}: a step cannot be captured in a CUDA graph, since each replay would use "
                "this step's count and rate. Capture the forward and backward passes, and call "
                "step() after each replay."
            )
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        if self._awaits_scale_loss and grads_and_vars is None:
            raise RuntimeError(
                f"{owner}: a step divides the gradients by the loss scale, but no loss has been "
                "scaled. Call optimizer.scale_loss(loss).backward()."
            )
        with torch.set_grad_enabled(False):
            gradients = collected(owner, self.param_groups, grads_and_vars)
            if any(gradients):
                (self._step if grads_and_vars is None else self._apply)(gradients)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """As in PyTorch. A schedule is code, and so stays with the optimizer."""

        def finish(_: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
            for group, changes in zip(saved["param_groups"], replacements, strict=True):
                group.update(changes)

        replacements = self._prepare_saving()
        # As the first hook, so that the user's see what is saved.
        with self.register_state_dict_post_hook(finish, prepend=True):
            return super().state_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickles. `load_state_dict` also calls it, between its two kinds of hook."""
        if "defaults" in state:
            super().__setstate__(state)
            del self.defaults["differentiable"]  # PyTorch adds it, and it is no option here.
        else:
            self._check_loaded(state["param_groups"], state["state"])
            self._take_loaded(state["param_groups"], state["state"])


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
