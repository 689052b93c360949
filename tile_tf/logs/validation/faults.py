"""The result of a check for a logging fault, and the significance tests that checks share."""

import math
from typing import NamedTuple

import numpy as np

MIN_LOG_EVIDENCE = math.log(1e6)
"""A test is significant if its p-value is below `exp(-MIN_LOG_EVIDENCE)`."""


class Fault(NamedTuple):
    """A likely logging fault.

    Attributes:
        message: The evidence, the cause and the remedy.
        blocking_role: None for a warning. Otherwise the fault is an error, unless the column of
            this role is in `roles.vouch`.
    """

    message: str
    blocking_role: str | None = None


def is_significant_count(count: float | np.ndarray, expected: float | np.ndarray) -> np.ndarray:
    """Returns whether `count` differs from a Poisson mean `expected`, by the Chernoff bound."""
    log_ratio = np.log(np.maximum(count, 1e-9) / np.maximum(expected, 1e-9))
    return np.asarray(count * log_ratio - count + expected > MIN_LOG_EVIDENCE)


def find_last_indices(mask: np.ndarray) -> np.ndarray:
    """Returns the index of the last true entry in each row of `mask`, or -1."""
    return np.where(mask.any(1), mask.shape[1] - 1 - mask[:, ::-1].argmax(1), -1)
