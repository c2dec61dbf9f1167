"""Base classes that make payloads immutable all the way down."""

from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, core_schema

V = TypeVar("V")


def _refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise TypeError("this value is shared and read-only; change a copy of it")


# Subclasses of dict and list, so that json.dumps, isinstance and str() treat them as usual.
# Copies and pickles come out as the plain, writable types.
class FrozenDict(dict[Any, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> CoreSchema:
        return core_schema.dict_schema()


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def freeze(value: Any) -> Any:
    """Return a read-only copy of a JSON value."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return FrozenDict({k: v if type(v) is str else freeze(v) for k, v in value.items()})
    if isinstance(value, (list, tuple)):
        return FrozenList([freeze(item) for item in value])
    return value


Json = Annotated[Any, AfterValidator(freeze)]
JsonMap = Annotated[Mapping[str, Any], AfterValidator(freeze)]
Map = Annotated[Mapping[str, V], AfterValidator(FrozenDict)]


class _Empty(FrozenDict):
    """Hashable, which stops pydantic from copying it into a writable dict as a default."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return 0


EMPTY: Mapping[str, Any] = _Empty()


class SpecModel(BaseModel):
    """An immutable value whose JSON keys are spelled as in a spec."""

    # A schema is built at first use, so that start-up pays only for the models it needs.
    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )

    def to_json(self) -> bytes:
        """Compact UTF-8 JSON, as in the result files. Fields that are None are left out."""
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)

    def to_dict(self) -> dict[str, Any]:
        """The same document as `to_json`, as a writable copy."""
        serializer = self.__pydantic_serializer__
        document: dict[str, Any] = serializer.to_python(self, mode="json", exclude_none=True)
        return document


class Model(SpecModel):
    """An immutable value with snake_case attributes and camelCase JSON keys."""

    model_config = ConfigDict(alias_generator=to_camel)


class PluginConfig(BaseModel):
    """A base for a plugin's `Config`: no unknown keys, and no coercion ("yes" is no bool).

    Declare sequences as `list[...]`, and describe fields with `Field(description=...)`.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", strict=True)
