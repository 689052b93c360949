import numpy as np
import pytest
import tensorflow as tf

from tile_tf.data.template import Template
from tile_tf.datasets import to_batch
from tile_tf.evaluation.learned_effects import compute_learned_effects, compute_relations
from tile_tf.ops.placement_scores import compute_neighbour_effects


@pytest.fixture(autouse=True)
def report_small_effects(monkeypatch):
    monkeypatch.setattr("tile_tf.evaluation.learned_effects.MIN_EFFECT", 1e-5)


def compute_effects(response, logs):
    batch = to_batch(logs.pages, slice(5))
    scores = response.compute_placement_scores(batch)._replace(saturation=None)
    return compute_learned_effects(response, scores, batch.item_mask), scores


def encode_condition(response, condition):
    """Returns the encoder's output for an item that is average apart from `condition`."""
    encoder, schema = response.item_encoder, response.schema
    encoding = np.zeros(encoder.width, np.float32)
    if condition is None:
        return encoding
    if condition.value is None:
        features = schema.select("item", "number", "date")
        start = sum(len(f.quantiles) for f in features[: features.index(condition.feature)])
        encoding[encoder.score_columns[start + condition.component]] = 1
        return encoding
    features = schema.select("item", "category", "id")
    indices = [
        1 + f.values.index(condition.value) if f == condition.feature else 0 for f in features
    ]
    value_count = len(encoder.category_fractions)
    numbers = tf.zeros([len(encoder.score_columns)])
    encoding[-value_count:] = encoder(numbers, tf.constant(indices))[-value_count:]
    return encoding


def test_compute_relations_partitions_tile_pairs():
    relations = compute_relations(Template.grid(3, 3))
    np.testing.assert_array_equal(sum(relations.values()), 1 - np.eye(9))
    names = [name for tile in range(1, 9) for name, mask in relations.items() if mask[0, tile]]
    assert names[:4] == ["adjacent", "same_row", "adjacent", "diagonal"]
    assert names[4:6] == ["later", "same_column"]
    causal = compute_relations(Template.grid(2, 1), is_causal=True)
    np.testing.assert_equal(causal, {"adjacent": [[False, False], [True, False]]})
    assert compute_relations(Template.grid(1, 1)) == {}


def test_compute_learned_effects_names_shared_feature(random_response, logs):
    index = logs.schema.group_features.index(logs.schema.find("genre"))
    (effect,), scores = compute_effects(random_response.copy(([index], [])), logs)
    assert (effect.item, effect.neighbour.name) == (None, "genre")
    relation, size = next(iter(effect.log_effects.items()))
    mask = compute_relations(logs.template)[relation]
    assert size == pytest.approx(scores.kernels.groups.numpy()[mask].mean(), rel=1e-4)
    assert compute_effects(random_response.copy(([], [])), logs)[0] == []


@pytest.mark.parametrize(("channels", "is_pair"), [([0, 2], False), ([5, 7, 8], True)])
def test_compute_learned_effects_matches_placed_items(random_response, logs, channels, is_pair):
    response = random_response.copy(([], channels))
    effects, scores = compute_effects(response, logs)
    assert {effect.item is not None for effect in effects} == {is_pair}
    for item, neighbour, log_effects in effects[:3]:
        relation, size = next(iter(log_effects.items()))
        tiles, other_tiles = np.nonzero(compute_relations(logs.template)[relation])
        pages = np.arange(len(tiles))
        items = np.zeros((len(tiles), len(logs.template), response.item_encoder.width), np.float32)
        items[pages, tiles] = encode_condition(response, item)
        items[pages, other_tiles] = encode_condition(response, neighbour)
        factors, _ = response.interactions(items, tf.zeros([*items.shape[:2], 0], tf.int32))
        factors = factors._replace(
            target=tf.gather(factors.target, channels, axis=2),
            source=tf.gather(factors.source, channels, axis=2),
        )
        placed_effects = compute_neighbour_effects(factors, scores.kernels).numpy()
        assert size == pytest.approx(placed_effects[pages, tiles].mean(), rel=1e-3)
