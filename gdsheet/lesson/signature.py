"""The settings as a function's own keywords, for `help` and for completion in a notebook."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any

from .settings import Settings


def spelled_out(function: Callable[..., Any]) -> Signature:
    """The function's signature, with a typed keyword for each setting in place of `**settings`."""
    own = signature(function)
    named = [each for each in own.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    settings = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint.__origin__)
        for name, hint in Settings.__annotations__.items()
    ]
    return own.replace(parameters=[*named, *settings])
