"""The built-in steps, by the names that a config uses."""

import functools

from detector import model, transform
from detector.component import Step


@functools.cache
def step_classes() -> dict[str, type[Step]]:
    exported = [getattr(package, name) for package in (transform, model) for name in package.__all__]
    return {cls.yaml_name: cls for cls in exported if isinstance(cls, type) and issubclass(cls, Step)}
