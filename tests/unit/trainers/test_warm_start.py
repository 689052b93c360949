import numpy as np
import pytest
from helpers import SHOP, perturb, read_batch

import tile_tf
from tile_tf.data.schema_alignment import align_logs, extend_vocabularies
from tile_tf.data.vocabulary import hash_identifier
from tile_tf.trainers.warm_start import WarmStart


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_create_network_reproduces_old_network_with_larger_vocabularies(
    logs, random_response, preset
):
    settings = tile_tf.Settings(random_response.settings, tile_tf.NetworkSettings.preset(preset))
    old = tile_tf.TileNetwork(logs.schema, logs.template, settings.network, random_response)
    week = SHOP.logs(100, seed=3)
    week.loc[::5, "item_id"] = "LP-new"
    week.loc[0, "genre"] = "polka"
    week.loc[:59, "listener"] = "critic"
    aligned, _ = align_logs(tile_tf.read_logs(week, "2x3"), logs.schema)
    training = extend_vocabularies(tile_tf.Shards.from_logs(aligned))
    assert training.schema.find("item_id").values[0] == hash_identifier("LP-new")

    warm_start = WarmStart(perturb(old), training, repeated_page_count=0)
    assert warm_start.merge_settings(tile_tf.Settings()) == settings
    response = warm_start.create_response(settings, tile_tf.Exposure.of(training))
    new, table = warm_start.create_network(response), SHOP.visits(20, 12).table
    before, after = (network(read_batch(table, network.schema)) for network in (old, new))
    np.testing.assert_array_equal(after, before)
    with pytest.raises(tile_tf.InputError, match="encoder_width"):
        warm_start.merge_settings(tile_tf.Settings(network=tile_tf.NetworkSettings(48)))
