"""The one-class SVM's options: what is valid, what `auto` and unset ones mean, and the service's preset."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from detector.model.svm.fastfood import block_width

SCALE_INVARIANT, SGD, ASGD = SOLVERS = ("scale-invariant", "sgd", "asgd")

SERVICE_PRESET = {
    "standardize_data": True,
    "kernel_scale": "auto",
    "nu": 0.5,
    "num_expansion_dimensions": 256,
    "estimation_period": 250,
    "score_warmup_period": 250,
    "contamination_fraction": 0.01,
    "seed": 0,
}

MOST_AUTOMATIC_DIMENSIONS = 32768
MOST_DIMENSIONS = 1 << 20
LARGEST_COUNT = 2**63 - 1
LARGEST_FLOAT = sys.float_info.max


@dataclass(frozen=True)
class Rule:
    wording: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wording} or {other.wording}", lambda value: self.holds(value) or other.holds(value))

    def enforce(self, name: str, value: object) -> None:
        if not self.holds(value):
            raise ValueError(f"{name} must be {self.wording}, not {value!r}")


def number(wording: str, holds: Callable[[Any], bool], kind: type = Real) -> Rule:
    return Rule(wording, lambda value: isinstance(value, kind) and not isinstance(value, bool) and holds(value))


def word(*words: str) -> Rule:
    return Rule(" or ".join(f'"{word}"' for word in words), lambda value: isinstance(value, str) and value in words)


def are_distinct_names(value: object) -> bool:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return False
    return all(isinstance(name, str) for name in value) and 0 < len(value) == len(set(value))


AUTO = word("auto")
BOOLEAN = Rule("a boolean", lambda value: isinstance(value, bool))
COUNT = number("a 64-bit integer of 0 or more", lambda value: 0 <= value <= LARGEST_COUNT, Integral)
POSITIVE_COUNT = number("a 64-bit integer of 1 or more", lambda value: 1 <= value <= LARGEST_COUNT, Integral)
POSITIVE = number("a finite number above 0", lambda value: 0 < value <= LARGEST_FLOAT)

RULES = {
    "contamination_fraction": number("a number from 0 to 1", lambda value: 0 <= value <= 1),
    "score_window_size": POSITIVE_COUNT,
    "score_warmup_period": COUNT,
    "standardize_data": AUTO | BOOLEAN,
    "kernel_scale": AUTO | POSITIVE,
    "num_expansion_dimensions": AUTO
    | number(f"an integer from 1 to {MOST_DIMENSIONS}", lambda value: 1 <= value <= MOST_DIMENSIONS, Integral),
    "num_predictors": COUNT,
    "solver": word(*SOLVERS),
}
RULES_IF_SET = {
    "estimation_period": COUNT,
    "kernel_scale_factor": POSITIVE,
    "predictor_names": Rule("a list of distinct strings", are_distinct_names),
    "nu": number("a number above 0, up to 1", lambda value: 0 < value <= 1),
    "shuffle": BOOLEAN,
    "lambda_": AUTO | number("a finite number of 0 or more", lambda value: 0 <= value <= LARGEST_FLOAT),
    "batch_size": POSITIVE_COUNT,
    "learn_rate": AUTO | POSITIVE,
    "learn_rate_schedule": word("decaying", "constant"),
}


@dataclass(frozen=True)
class Plan:
    """The options with every default applied. None stands for a value that is to be estimated."""

    solver: str
    standardizes: bool
    estimation_period: int
    kernel_scale: float | None
    kernel_scale_factor: float
    nu: float | None
    ridge: float | None
    learn_rate: float | None
    learn_rate_schedule: str
    batch_size: int
    shuffle: bool


def make_plan(options: Mapping[str, Any]) -> Plan:
    given = {name: value for name, value in options.items() if value is not None}
    by_gradient = given["solver"] != SCALE_INVARIANT
    pretrained = given.get("pretrained")

    standardizes = given["standardize_data"]
    if standardizes == "auto":
        standardizes = by_gradient and given.get("estimation_period") != 0
    nu = given.get("nu", 0.5 if by_gradient and given.get("lambda_") == "auto" else None)
    if pretrained is not None:
        standardizes, ridge = pretrained["mu"] is not None, pretrained["ridge_strength"]
    elif nu is not None:
        ridge = None
    else:
        ridge = float(given.get("lambda_", 1e-5)) if by_gradient else 0.0
    learn_rate = given.get("learn_rate", "auto")

    needs = {
        "standardize_data": standardizes and pretrained is None,
        'kernel_scale="auto"': given["kernel_scale"] == "auto",
        "nu" if "nu" in given else 'lambda_="auto"': ridge is None,
    }
    required_by = [name for name, needed in needs.items() if needed]
    estimation_period = given.get("estimation_period", 1000 if pretrained is None else 0)
    if required_by and estimation_period == 0:
        raise ValueError(f"estimation_period must be above 0, since it is needed by {', '.join(required_by)}")

    return Plan(
        solver=given["solver"],
        standardizes=bool(standardizes),
        estimation_period=int(estimation_period) if required_by or (by_gradient and learn_rate == "auto") else 0,
        kernel_scale=None if given["kernel_scale"] == "auto" else float(given["kernel_scale"]),
        kernel_scale_factor=float(given.get("kernel_scale_factor", 1)),
        nu=None if nu is None else float(nu),
        ridge=ridge,
        learn_rate=None if learn_rate == "auto" else float(learn_rate),
        learn_rate_schedule=given.get("learn_rate_schedule", "decaying"),
        batch_size=int(given.get("batch_size", 10)),
        shuffle=bool(given.get("shuffle", True)),
    )


def check(options: Mapping[str, Any]) -> None:
    """Raise ValueError, naming the option, for a bad value or a bad combination."""
    for name, rule in RULES.items():
        rule.enforce(name, options[name])
    for name, rule in RULES_IF_SET.items():
        if options[name] is not None:
            rule.enforce(name, options[name])
    check_together(options)
    make_plan(options)


def check_together(options: Mapping[str, Any]) -> None:
    solver, names, width = options["solver"], options["predictor_names"], options["num_predictors"]
    numeric_ridge = options["lambda_"] not in (None, "auto")
    if solver == SCALE_INVARIANT:
        for name in ("batch_size", "learn_rate", "learn_rate_schedule"):
            if options[name] is not None:
                raise ValueError(f'{name} applies only to solver "sgd" or "asgd", not to "{solver}"')
        if numeric_ridge:
            raise ValueError(f'a numeric lambda_ applies only to solver "sgd" or "asgd"; give "{solver}" a nu instead')
    elif options["shuffle"] is not None:
        raise ValueError(f'shuffle applies only to solver "{SCALE_INVARIANT}"; "{solver}" always shuffles in fit')
    if numeric_ridge and options["nu"] is not None:
        raise ValueError("nu and a numeric lambda_ both set the ridge; give only one")
    if options["kernel_scale_factor"] is not None and options["kernel_scale"] != "auto":
        raise ValueError('kernel_scale_factor applies only with kernel_scale="auto"')
    if names is not None and width not in (0, len(names)):
        raise ValueError(f"num_predictors is {width}, but predictor_names has {len(names)} names")
    if options["pretrained"] is not None:
        check_pretrained(options)


def check_pretrained(options: Mapping[str, Any]) -> None:
    for name in ("nu", "lambda_"):
        if options[name] is not None:
            raise ValueError(f"{name} does not apply to a converted model, which keeps the batch model's ridge")

    def are_finite(values: object, count: object, above: float = -math.inf) -> bool:
        finite = number("", lambda value: above < value and abs(value) <= LARGEST_FLOAT).holds
        return isinstance(values, Sequence) and len(values) == count and all(map(finite, values))

    start, width = options["pretrained"], options["num_predictors"]
    if not (
        isinstance(start, Mapping)
        and set(start) == {"weights", "mu", "sigma", "ridge_strength", "score_threshold"}
        and are_finite(start["weights"], options["num_expansion_dimensions"])
        and len(start["weights"]) % 2 == 0
        and are_finite([start["ridge_strength"], start["score_threshold"]], 2)
        and start["ridge_strength"] >= 0
        and (
            (start["mu"] is None and start["sigma"] is None)
            or (are_finite(start["mu"], width) and are_finite(start["sigma"], width, above=0))
        )
        and options["kernel_scale"] != "auto"
    ):
        raise ValueError("pretrained does not fit the other options; it is set by to_incremental(), not by hand")


def expansion_dimensions(option: int | str, n_features: int) -> int:
    if option == "auto":
        return min(32 * block_width(n_features), MOST_AUTOMATIC_DIMENSIONS)
    return int(option) + int(option) % 2


def with_service_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    preset = dict(SERVICE_PRESET)
    if given.get("lambda_") not in (None, "auto"):
        del preset["nu"]
    return preset | dict(given)
