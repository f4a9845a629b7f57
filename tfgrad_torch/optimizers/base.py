"""What all update rules share: groups, the step count, schedules, decay, slots and saved state."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from .._core.arguments.plain import unwrapped
from .._core.torch_internals import PROCESS_GROUPS, never_compiled
from . import across_steps, applying, distributed
from .applying import Update
from .gradients import Gradients, Group, alters_gradients, clipped, unscaled
from .interface import Interface
from .kernels import Target, writable
from .options import (
    DEFAULT_KERAS,
    EVERY_OPTION,
    Generation,
    Rate,
    check_clips,
    checked,
    refuse_unknown,
)
from .rates import SAVED_AS_SCHEDULED, Scheduled, Schedules, as_rate, schedule_of
from .rates import Stepless as _Stepless  # noqa: F401  # Pickles name it here.
from .rules import Number
from .slots import COPY, Firsts, Zeros, can_train, shape_of, slots_in
from .step import Step, iterations_of, single


class Part(NamedTuple):
    """The parameters of a group that are updated alike, by their places in it."""

    options: Group
    places: Sequence[int]
    # Whether they are the rows of one variable, which the rule must see together.
    is_joined: bool = False


_Plan = tuple[Step, Scheduled | None, list[tuple[Part, Update]]]


class Optimizer(Interface):
    """One of TensorFlow's optimizers. A subclass states its `slots` and its `update`."""

    generation: ClassVar[Generation] = DEFAULT_KERAS
    # The names of the running products that `update` keeps.
    products: ClassVar[tuple[str, ...]] = ()
    # The options that a group holds only where they are given.
    optional: ClassVar[tuple[str, ...]] = ()
    # The shared options whose default is not the generation's.
    shared_defaults: ClassVar[tuple[tuple[str, Any], ...]] = ()
    # The option that PyTorch's cyclic schedulers set, under the name "momentum".
    cycled: ClassVar[str | None] = None

    def slots(self, group: Group) -> Firsts:
        """What each tensor that is kept beside a parameter starts as."""
        raise NotImplementedError

    def update(self, group: Group, step: Step) -> Update:
        raise NotImplementedError

    def parts(self, group: Group) -> list[Part]:
        """`slots` and `update` get each part's options for their group."""
        return [Part(group, range(len(group["params"])))]

    def complete(self, group: Group) -> None:
        """Adds to a new group what follows from its parameters."""

    def __init__(
        self, params: ParamsT, learning_rate: Rate, shared: Mapping[str, Any], **own: Any
    ) -> None:
        owner = type(self).__name__
        defaults = {**self.generation.defaults, **dict(self.shared_defaults), **own}
        given = {name: value for name, value in shared.items() if name != "name"}
        if self.generation.takes_lr:
            learning_rate = given.pop("lr", learning_rate)
        refuse_unknown(owner, given, [*defaults, *self.optional], self.generation)
        if isinstance(params, (int, float)) or callable(params):
            raise TypeError(
                f"{owner}: the first argument is {params!r}, but must be the "
                "parameters, as in (model.parameters(), learning_rate=0.1)"
            )
        defaults = {name: self._checked(name, value) for name, value in (defaults | given).items()}
        defaults["lr"] = self._first_rate(learning_rate)
        if self.cycled:
            defaults["momentum"] = None  # The schedulers ask for the key.
        self._default_rate = learning_rate
        self._schedules = Schedules()
        # What Keras keeps on a variable. Not a step hook, since copying an optimizer drops those.
        self._constraints: dict[Tensor, Callable[[Tensor], Tensor]] = {}
        self._other_names: dict[Tensor, Sequence[str]] = {}
        super().__init__(params, defaults)

    # Options.

    def _checked(self, name: str, value: Any) -> Any:
        return checked(type(self).__name__, name, value, self.generation)

    def _options(self) -> set[str]:
        """The names of a group's options. PyTorch's schedulers look for the rate under "lr"."""
        return {*self.defaults, *self.optional} - ({"momentum"} if self.cycled else set())

    def add_param_group(self, param_group: Group) -> None:
        owner, options = type(self).__name__, self._options() - {"lr"}
        if not isinstance(param_group, dict):
            raise TypeError(f"{owner}: param_group is {param_group!r:.80}, but must be a dict")
        group = {name: self.defaults[name] for name in self.defaults if name in options}
        group |= {k: self._checked(k, v) if k in options else v for k, v in param_group.items()}
        rate = group.pop("learning_rate", group.pop("lr", self._default_rate))
        # Any other key is the user's own.
        refuse_unknown(owner, EVERY_OPTION.intersection(group), options, self.generation)
        check_clips(owner, group, self.generation)
        first = self.param_groups[0] if self.param_groups else {}
        group["lr"] = self._first_rate(rate)
        group["step"] = first.get("step", torch.zeros((), dtype=torch.int64, device="cpu")).clone()
        for name in self.products:
            group[name] = first.get(name, torch.ones((), dtype=torch.float64, device="cpu")).clone()
        group.setdefault("undecayed", [])
        if not isinstance(group["params"], (Tensor, set)):
            group["params"] = [unwrapped(weight) for weight in group["params"]]
        schedules = [*self._schedules.of(self.param_groups), schedule_of(rate)]
        super().add_param_group(group)
        self._schedules.assign(self.param_groups, schedules)
        for weight in group["params"]:
            if (constraint := getattr(weight, "constraint", None)) is not None:
                self._constraints[weight] = constraint
        if self.cycled:
            del group["momentum"]
        self.complete(group)
        self._make_slots(group)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Tensor] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spares these parameters, and those whose name matches one of these patterns."""
        owner = type(self).__name__
        for argument, value in (("var_list", var_list), ("var_names", var_names)):
            if isinstance(value, (str, Tensor)):
                raise TypeError(f"{owner}: {argument} is {value!r:.80}, but must be a list")
        spared, patterns = {id(unwrapped(w)) for w in var_list or ()}, list(var_names or ())
        if patterns and not (self._other_names or "param_names" in self.param_groups[0]):
            raise ValueError(
                f"{owner}: var_names is {patterns}, but the parameters have no "
                "names. Make the optimizer from model.named_parameters()."
            )
        for group in self.param_groups:
            group["undecayed"] = [
                i
                for i, weight in enumerate(group["params"])
                if id(weight) in spared
                or any(re.search(p, name) for p in patterns for name in self._names(group, i))
            ]

    def _names(self, group: Group, place: int) -> list[str]:
        own = [group["param_names"][place]] if "param_names" in group else []
        return [*own, *self._other_names.get(group["params"][place], ())]

    # Rates.

    @property
    def iterations(self) -> Tensor:
        """How many updates have been made."""
        return iterations_of(self.param_groups[0]).clone()

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step in the first group. Setting it sets that of every group."""
        return self._rate(self.param_groups[0], self._schedules.of(self.param_groups)[0])

    @learning_rate.setter
    def learning_rate(self, rate: Rate) -> None:
        first = self._first_rate(rate)
        for group in self.param_groups:
            group["lr"] = first
        self._schedules.assign(self.param_groups, [schedule_of(rate) for _ in self.param_groups])

    lr = learning_rate

    def _first_rate(self, rate: Rate) -> Any:
        if not callable(rate):
            return self._checked("learning_rate", rate)
        start = torch.zeros((), dtype=torch.int64, device="cpu")
        return as_rate(self._checked("learning_rate", Scheduled(rate).at(start)))

    def _rate(self, group: Group, schedule: Scheduled | None) -> Number:
        if schedule is None:
            return as_rate(group["lr"])
        schedule.check_alone(type(self).__name__, group)
        return as_rate(schedule.at(group["step"]))

    def _loss_scale(self) -> Any:
        return self.param_groups[0].get("loss_scale_factor") or 1

    # Stepping.

    def finalize_variable_values(self, var_list: Iterable[Tensor] | None = None) -> None:
        """With `use_ema`, sets the parameters to their moving averages."""
        every = [weight for group in self.param_groups for weight in group["params"]]
        with torch.no_grad():
            for weight in every if var_list is None else map(unwrapped, var_list):
                if self.param_groups[0]["step"] > 0 and "average" in self.state.get(weight, ()):
                    weight.copy_(self.state[weight]["average"])

    def _step(self, gradients: Gradients) -> None:
        groups, generation = self.param_groups, self.generation
        # All that can fail comes before the first change.
        plans = list(map(self._plan, gradients, groups, self._schedules.of(groups)))
        if any(map(alters_gradients, groups)):
            gradients = [unscaled(f, g, generation) for f, g in zip(gradients, groups, strict=True)]
            for found, group in zip(gradients, groups, strict=True):
                if group.get("gradient_accumulation_steps"):
                    across_steps.accumulate(found, group, self.state)
            gradients = clipped(gradients, groups, generation)
        for number, plan in enumerate(plans):
            self._step_group(gradients[number], groups[number], *plan)

    def _plan(self, found: dict[int, Tensor], group: Group, schedule: Scheduled | None) -> _Plan:
        rate = self._rate(group, schedule)
        step = Step(group, rate, self.generation, is_scheduled=schedule is not None)
        if self.cycled and "momentum" in group:
            group[self.cycled] = group["momentum"]
        updates = []
        for part in self.parts(group):
            options, places, is_joined = part
            update = self.update(options, step)
            if is_joined and len({i in found for i in places}) > 1:
                raise ValueError(
                    f"{type(self).__name__}: the parameters {list(places)} of a group are one "
                    "variable in TensorFlow, but only some of them have a gradient"
                )
            if PROCESS_GROUPS:
                given = [(group["params"][i], found[i]) for i in places if i in found]
                distributed.check_rows(type(self).__name__, given, options, update, self.generation)
            updates.append((part, update))
        return step, schedule, updates

    def _step_group(
        self,
        found: dict[int, Tensor],
        group: Group,
        step: Step,
        schedule: Scheduled | None,
        updates: list[tuple[Part, Update]],
    ) -> None:
        if self._starts_from_weights(group):
            self._copy_weights_at_first(group)
        if not group.get("gradient_accumulation_steps") or across_steps.is_due(group):
            for part, update in updates:
                self._update_part(found, part, step, update)
            for name, value in step.products.items():
                writable(group[name]).fill_(value)
        if group.get("use_ema"):
            across_steps.update_averages(found, group, self.state, self.generation)
        if self._constraints:
            self._constrain(group["params"][i] for i in found)
        if schedule is not None:
            schedule.report(group, step.given_rate)
        group["step"].fill_(step.count)

    def _update_part(
        self, found: dict[int, Tensor], part: Part, step: Step, update: Update
    ) -> None:
        options, places, is_joined = part
        firsts, weights, state = self.slots(options), options["params"], self.state
        undecayed = set(options["undecayed"])
        batches: dict[tuple[object, ...], list[Target]] = defaultdict(list)
        for i in places:
            if i in found:
                weight, gradient = weights[i], found[i]
                is_spared = (places[0] if is_joined else i) in undecayed
                kind = is_spared, weight.dtype, weight.device, type(weight), gradient.is_sparse
                batches[kind].append([weight, gradient, *slots_in(state[weight], weight, firsts)])
        share = options.get("weight_decay")
        by_row = self.generation.sums_repeats == "after squaring"
        for (is_undecayed, *_), targets in batches.items():
            decay = single(share) * step.rate if share and not is_undecayed else 0
            if is_joined:
                are_shared = [isinstance(first, Zeros) for first in firsts.values()]
                applying.apply_stacked(update.rule, decay, targets, are_shared)
            else:
                applying.apply(update, decay, targets, by_row=by_row)

    def _constrain(self, weights: Iterable[Tensor]) -> None:
        for weight in weights:
            constraint = self._constraints.get(weight)
            if isinstance(constraint, torch.nn.Module):
                constraint.to(weight.device)
            if constraint is not None:
                weight.copy_(constraint(weight))

    # Slots.

    def _firsts(self, group: Group) -> list[tuple[Tensor, Firsts]]:
        """Each of the group's parameters, with what its slots start as."""
        found = []
        for options, places, _ in self.parts(group):
            firsts = self.slots(options) | across_steps.extra_slots(options)
            found += [(group["params"][i], firsts) for i in places]
        return found

    def _make_slots(self, group: Group) -> None:
        """Before they are needed, since a distributed checkpoint loads into those that it finds."""
        for weight, firsts in self._firsts(group):
            if can_train(weight):
                slots_in(self.state[weight], weight, firsts)

    def _starts_from_weights(self, group: Group) -> bool:
        return bool(group.get("use_ema"))

    @never_compiled
    def _copy_weights_at_first(self, group: Group) -> None:
        """The weights may have been set since the optimizer was made."""
        if group["step"] == 0:
            for weight, firsts in self._firsts(group):
                for name, slot in self.state.get(weight, {}).items():
                    if firsts.get(name) is COPY:
                        slot.copy_(weight)

    # Saving and loading.

    def __getstate__(self) -> dict[str, Any]:
        own = "_default_rate", "_schedules", "_constraints", "_other_names", "_awaits_scale_loss"
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "schedule" in self.defaults:  # A pickle in which each group holds its schedule.
            self._schedules, self._other_names = Schedules(), {}
            self._default_rate = self.defaults.pop("schedule") or self.defaults["lr"]
            schedules = [schedule_of(group.pop("schedule")) for group in self.param_groups]
            self._schedules.assign(self.param_groups, schedules)

    def _prepare_saving(self) -> list[Group]:
        for group in self.param_groups:
            self._make_slots(group)
        mark = torch.tensor(SAVED_AS_SCHEDULED, dtype=torch.float64, device="cpu")
        schedules = self._schedules.of(self.param_groups)
        return [{} if schedule is None else {"lr": mark.clone()} for schedule in schedules]

    def _check_loaded(self, groups: list[Group], state: Mapping[Any, Any]) -> None:
        owner, options = type(self).__name__, self._options()
        for group, schedule in zip(groups, self._schedules.of(self.param_groups), strict=True):
            missing = {"step", *options, *self.products} - {*self.optional, *group}
            foreign = EVERY_OPTION.intersection(group) - {*options, *self.defaults}
            if missing or foreign:
                raise ValueError(
                    f"{owner}: the state dict {'lacks' if missing else 'has'} "
                    f"{', '.join(sorted(missing or foreign))}, so it is that of another optimizer"
                )
            if group["lr"] == SAVED_AS_SCHEDULED and schedule is None:
                raise ValueError(
                    f"{owner}: the state dict was saved with a schedule, which it does not hold. "
                    "Make the optimizer with that schedule. To go on without it, set "
                    "optimizer.learning_rate after loading."
                )
            for weight, firsts in self._firsts(group):
                _check_slots(owner, weight, firsts, state.get(weight, {}))

    def _take_loaded(self, groups: list[Group], state: Mapping[Any, Any]) -> None:
        schedules = self._schedules.of(self.param_groups)
        self.param_groups, self.state = groups, defaultdict(dict, state)
        for group in groups:
            for name in ("step", *self.products):
                # `map_location` may have moved it, and groups may have come to share one.
                group[name] = group[name].to("cpu", copy=True)
            self._make_slots(group)
        self._schedules.assign(groups, schedules)


def _check_slots(owner: str, weight: Tensor, firsts: Firsts, saved: Mapping[str, Any]) -> None:
    """Entries beside the slots are the user's own, unless they stand in place of one."""
    if (others := saved.keys() - firsts.keys()) and (missing := firsts.keys() - saved.keys()):
        raise ValueError(
            f"{owner}: the state dict has the slot {min(others)} and lacks {min(missing)}, so it "
            "is that of another optimizer"
        )
    for name, first in firsts.items():
        if name in saved and saved[name].shape != shape_of(first, weight):
            raise ValueError(
                f"{owner}: the state dict has a slot {name} of shape {list(saved[name].shape)}, "
                f"which does not fit a parameter of shape {list(weight.shape)} here"
            )
