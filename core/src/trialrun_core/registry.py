"""What a plugin module's `register_<kind>s(registry)` function is given."""

from typing import Protocol, TypeVar

CONTRACT_VERSION = 1
"""A plugin module that sets a higher `TRIALRUN_CONTRACT` is refused."""

T_contra = TypeVar("T_contra", contravariant=True)


class Registry(Protocol[T_contra]):
    """What a `register_*` hook is given. Call `register` with an instance of each plugin."""

    def register(self, item: T_contra) -> None: ...
