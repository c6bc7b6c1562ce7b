"""Compiled functions over a message's bytes."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from detector.engine.compiler import compiled_function

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiled at its first call, with the plain functions that it calls. Its caller passes the arrays to fill."""
    return cast(Function, wraps(function)(lambda *args: compiled_function(function)(*args)))
