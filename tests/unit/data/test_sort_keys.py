from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import perturb

import tile_tf
from tile_tf.data.sort_keys import find_sort_keys
from tile_tf.datasets import to_batch


def create_logs(page_count):
    page, tile = np.divmod(np.arange(page_count * 10), 10)
    score = -np.sort(np.random.normal(size=(page_count, 10))).ravel()
    columns = {"page_id": page, "item_id": tile, "row": 0, "col": tile, "score": np.exp(3 * score)}
    table = pd.DataFrame(columns).assign(
        click=np.random.binomial(1, 0.3, len(page)),
        correlated=score + np.random.normal(size=len(page)),
        rare=np.where(page == 0, score, np.nan),
    )
    return tile_tf.read_logs(table, "1x10", tile_tf.Roles(vouch=("score",)))


@pytest.mark.parametrize(("page_count", "expected"), [(100, ["score"]), (3, [])])
def test_find_sort_keys_needs_exact_order_on_enough_pages(page_count, expected):
    logs = create_logs(page_count)
    numbers = logs.schema.select("item", "number")
    assert [numbers[index].name for index in find_sort_keys(logs)] == expected


def test_response_model_ignores_z_scores_of_sort_keys():
    logs = create_logs(30)
    exposure, batch = tile_tf.Exposure.of(logs), to_batch(logs.pages)
    model = perturb(tile_tf.ResponseModel(logs.schema, logs.template, exposure))
    unmasked = tile_tf.ResponseModel(logs.schema, logs.template, replace(exposure, sort_keys=()))
    unmasked.set_weights(model.get_weights())
    assert len(exposure.sort_keys) == 1
    assert not np.allclose(model(batch), unmasked(batch))
