"""The base of layers that skip message passing when nothing observes or changes its steps."""

import contextlib
from typing import Any, ClassVar, NamedTuple

import torch
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.aggr import SumAggregation

from pyg_graphattn import backend

_GENERATED = ("propagate", "edge_updater")  # PyG replaces these on a class with generated code.
_STEPS = ("message", "edge_update", "aggregate", "update")
_HOOKS = tuple(
    f"_{step}_forward_{kind}"
    for step in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
)


class ExecutionPath(NamedTuple):
    name: str  # "native", "scatter" or "message_passing"
    reason: str | None


class FusedMessagePassing(MessagePassing):
    _stock: ClassVar[type[MessagePassing]]  # The class whose steps the fused op computes.
    _custom_driver: ClassVar[str | None] = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # PyG takes an inherited, generated `propagate` for the plain one, and then explains with
        # it, although it ignores edge masks. So each class starts from the plain one.
        for name in _GENERATED:
            inherited, plain = getattr(cls, name), getattr(MessagePassing, name)
            if inherited is plain or inherited.__module__.endswith(f"_{name}"):
                setattr(cls, name, plain)
            else:
                cls._custom_driver = name

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        # PyG reads signatures from each base class's source, which it caches by class name. Our
        # layers share their parents' names, and would hide the source that has the signatures.
        with contextlib.suppress(OSError):  # PyG also does without, in a frozen application.
            self.inspector.get_source(self._stock)
        super()._set_jittable_templates(raise_on_error)

    def _why_not_fused(self) -> str | None:
        """What, if anything, needs the messages to exist one by one."""
        if self.explain:
            return "the layer is being explained"
        for name in _HOOKS:
            if len(getattr(self, name)) > 0:
                return "a message-passing hook is registered"
        if self._custom_driver is not None:
            return f"'{self._custom_driver}' is overridden"
        for name in _STEPS:
            if getattr(type(self), name) is not getattr(self._stock, name) or name in self.__dict__:
                return f"'{name}' is overridden"
        if type(self.aggr_module) is not SumAggregation:
            return f"the aggregation is {self.aggr}, not a sum"
        if self.flow != "source_to_target":
            return f"the flow is {self.flow}"
        return None

    def _execution_path(self, why_not_fused: str | None, device: torch.device) -> ExecutionPath:
        if why_not_fused is not None:
            return ExecutionPath("message_passing", why_not_fused)
        reason = backend.fallback_reason(device)
        return ExecutionPath("native" if reason is None else "scatter", reason)
