import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import read_batch

import tile_tf
from tile_tf.data.conjunctions import Condition, Conjunction
from tile_tf.features.conjunction_encoder import ConjunctionEncoder

TABLE = pd.DataFrame(
    {
        "page_id": [1, 1, 2, 2],
        "item_id": ["a", "b", "c", "d"],
        "price": [0.0, 5.0, np.nan, 9.0],
        "genre": ["jazz", "rock", "jazz", "rock"],
        "shown": ["2024-01-01 09:00"] * 2 + ["2024-01-06 20:00"] * 2,  # A Monday and a Saturday.
    }
)
KINDS = {"price": "item number", "genre": "item category", "shown": "page date"}
CASES = [
    ([("price", "<", 5.0)], [1, 0, 0, 0], "price is below 5"),
    ([("price", ">=", 0.0)], [1, 1, 0, 1], "price is at least 0"),
    ([("price", "==", "")], [0, 0, 1, 0], "price is missing"),
    ([("price", "!=", "")], [1, 1, 0, 1], "price is not missing"),
    ([("genre", "==", "rock")], [0, 1, 0, 0], "genre is rock"),
    ([("shown", "<", 12.0, 2)], [1, 1, 0, 0], "the time of shown is before 12:00 UTC"),
    ([("shown", "<", 473_400.0)], [1, 1, 0, 0], "shown is before 2024-01-03 00:00 UTC"),
    (
        [("genre", "!=", "jazz"), ("shown", ">=", 5.0, 1)],
        [0, 0, 0, 1],
        "genre is not jazz and the weekday of shown is not before Saturday",
    ),
]
CONJUNCTIONS = [Conjunction(tuple(Condition(*entry) for entry in case[0])) for case in CASES]


@pytest.fixture(scope="module")
def schema():
    return tile_tf.read_candidates(TABLE, kinds=KINDS).schema


@pytest.mark.filterwarnings("ignore::tile_tf.errors.InputWarning")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_call_handles_missing_and_unseen_values_after_reload(schema, jit_compile):
    config = json.loads(json.dumps(ConjunctionEncoder(schema, CONJUNCTIONS).get_config()))
    encoder = ConjunctionEncoder.from_config(config)
    assert list(encoder.conjunctions) == CONJUNCTIONS
    batch = read_batch(TABLE.assign(genre=["jazz", "rock", "jazz", "unseen"]), schema)
    indicators = tf.function(encoder, jit_compile=jit_compile)(batch)
    np.testing.assert_array_equal(tf.reshape(indicators, [-1, 4]), [case[1] for case in CASES])


def test_describe_names_features_and_values(schema):
    assert [entry.describe(schema) for entry in CONJUNCTIONS] == [case[2] for case in CASES]


@pytest.mark.parametrize(
    "arguments",
    [
        ("weight", "<", 1.0),
        ("item_id", "==", "a"),
        ("genre", "==", "polka"),
        ("genre", "<", 1.0),
        ("price", "==", "jazz"),
        ("price", "==", 1.0),
        ("price", ">", 1.0),
    ],
)
def test_constructor_rejects_invalid_condition(schema, arguments):
    with pytest.raises(ValueError, match="Received"):
        ConjunctionEncoder(schema, [Conjunction((Condition(*arguments),))])
