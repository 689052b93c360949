import numpy as np
import pytest
from helpers import SHOP

import tile_tf
from tile_tf.pipeline.fit import fit_model
from tile_tf.pipeline.prepare import open_training_job
from tile_tf.pipeline.sources import LogSource
from tile_tf.trainers.checkpoints import Checkpoint

SETTINGS = tile_tf.Settings(
    tile_tf.ResponseSettings(steps=20, batch_tiles=600),
    policy=tile_tf.PolicySettings(steps_per_epoch=10, max_epochs=2, learning_rate=0.02),
)


def run_fit(table, directory):
    with open_training_job(LogSource(table, SHOP.template), directory, SETTINGS) as job:
        return fit_model(job, None, progress=False)


@pytest.mark.slow
def test_fit_model_is_identical_after_an_interruption_of_each_stage(
    tmp_path, monkeypatch, without_xla
):
    table = SHOP.logs(800)[["page_id", "item_id", "row", "col", "click", "stars"]]
    uninterrupted = run_fit(table, tmp_path)
    saved, save = [], Checkpoint.save

    def save_and_interrupt(checkpoint, model, state):
        save(checkpoint, model, state)
        saved.append((checkpoint.path.stem, state.epoch_count))
        if saved[-1] in [("pilot", 1), ("response", 4), ("policy", 1)]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    shuffled = table.sample(frac=1, random_state=0)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_fit(shuffled, tmp_path)
    resumed = run_fit(shuffled, tmp_path)
    assert [stage for stage, _ in saved] == 2 * ["pilot"] + 3 * ["response"] + 2 * ["policy"]
    assert [epoch for _, epoch in saved] == [1, 2, 3, 4, 5, 1, 2]
    assert not any(tmp_path.iterdir())
    np.testing.assert_equal(resumed.network.get_weights(), uninterrupted.network.get_weights())
    assert resumed.history == uninterrupted.history
