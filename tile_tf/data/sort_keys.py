"""Detection of the item numbers by which the logging policy sorts its pages."""

import numpy as np

from tile_tf.data.pages import Logs

_MAX_TILE_COUNT = 20_000
_MIN_EXPLAINED_VARIANCE = 0.8
_MIN_PAGE_COUNT = 20  # With few pages, the tile explains much of any number's variance.


def find_sort_keys(logs: Logs) -> tuple[int, ...]:
    """Returns the indices of the item numbers whose within-page z-score the tile determines.

    A logged ranker score is one. The effect of its z-score is confounded with examination.
    """
    pages = slice(max(logs.template.count_pages(_MAX_TILE_COUNT), _MIN_PAGE_COUNT))
    rows = logs.pages.starts[pages, None] + np.maximum(logs.layouts[pages], 0)
    is_empty, sort_keys = ~logs.filled[pages], []
    for index, feature in enumerate(logs.schema.select("item", "number")):
        values = logs.pages.columns[feature.name][rows].astype(float)
        # The encoder also replaces a number by a function of its rank, so outliers do not count.
        (summary,) = feature.quantiles
        scores = np.interp(values, summary.knots, np.arange(len(summary.knots)))
        scores = np.ma.array(scores, mask=is_empty | np.isnan(values))
        z_scores = (scores - scores.mean(1, keepdims=True)) / scores.std(1, keepdims=True)
        residuals = np.ma.filled(z_scores - z_scores.mean(0), 0)
        has_enough_pages = np.count_nonzero(z_scores.count(1)) >= _MIN_PAGE_COUNT
        max_residual_sum = (1 - _MIN_EXPLAINED_VARIANCE) * z_scores.count()
        if has_enough_pages and np.square(residuals).sum() < max_residual_sum:
            sort_keys.append(index)
    return tuple(sort_keys)
