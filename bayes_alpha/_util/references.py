"""Handing nested named tuples from one compiled function to another by address.

Numba passes each word of each array in a tuple as an argument of its own, which for sixty arrays takes most
of the time both to compile and to call.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target

    def field(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return kind.field(name)


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name))
    return place if isinstance(kind.field(name), Reference) else builder.load(place)


def _by_address(_: Any, record: Any) -> Any:
    """Stands for a named tuple in `inner` functions, while the caller runs and something holds it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(record)(record), lower


by_address: Any = intrinsic(_by_address)
