"""The parameters of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what only a type checker imports, or what is defined further down."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
