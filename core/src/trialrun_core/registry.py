"""What a plugin module's `register_<kind>s(registry)` function is given."""

from typing import Protocol, TypeVar

CONTRACT_VERSION = 1
"""A plugin module that sets a higher `TRIALRUN_CONTRACT` is refused."""

T_contra = TypeVar("T_contra", contravariant=True)


class Registry(Protocol[T_contra]):
    def register(self, item: T_contra) -> None: ...
