"""Splits pages into segments by the values of a page feature."""

import numpy as np
import pandas as pd

_MAX_SEGMENT_COUNT = 6
_QUANTILES = (1 / 3, 2 / 3)


def split_pages(values: pd.Series) -> dict[str, np.ndarray]:
    """Returns a page mask for each label. Numbers with many values are split into terciles."""
    is_missing = (values.isna() | (values == "")).to_numpy()
    known = values[~is_missing]
    is_numeric = pd.api.types.is_numeric_dtype(values)
    if is_numeric and known.nunique() > _MAX_SEGMENT_COUNT:
        edges = np.unique(known.quantile(_QUANTILES, interpolation="lower"))
        indices = np.where(is_missing, -1, np.searchsorted(edges, values))
        labels = [
            f"up to {edges[0]:.10g}",
            *(f"above {edges[0]:.10g}, up to {edge:.10g}" for edge in edges[1:]),
            f"above {edges[-1]:.10g}",
        ]
        masks = {label: indices == index for index, label in enumerate(labels)}
    else:
        frequent = known.value_counts().sort_index().nlargest(_MAX_SEGMENT_COUNT).index
        masks = {
            f"{value:.10g}" if is_numeric else value: (values == value).to_numpy()
            for value in sorted(frequent)
        }
        masks["(other)"] = ~values.isin(frequent).to_numpy() & ~is_missing
    masks["(missing)"] = is_missing
    return {label: mask for label, mask in masks.items() if mask.any()}
