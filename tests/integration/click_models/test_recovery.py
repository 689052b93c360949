"""The response model recovers the parameters of synthetic shops."""

import dataclasses

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import SHOP, TILES, create_requests, read_batch

import tile_tf
from tile_tf.datasets import logged_dataset
from tile_tf.models.baselines import sort_by_examination
from tile_tf.trainers.stages import compile_response

CONFOUNDED_SHOP = tile_tf.Shop(
    2, 3, records=120, same_genre=0, unlogged_attractiveness=1.0, logging_policy_noise=0.2
)


def fit_model(logs, steps=1000, batch_size=640):
    keras.utils.set_random_seed(0)
    settings = tile_tf.ResponseSettings(steps=steps)
    model = tile_tf.ResponseModel(logs.schema, logs.template, tile_tf.Exposure.of(logs), settings)
    batches = logged_dataset(logs, batch_size, seed=0)
    compile_response(model).fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


def fit_and_prune(table, **options):
    training, _ = tile_tf.read_logs(table, SHOP.template).split()
    return fit_model(training, **options).pruned(next(iter(logged_dataset(training, 2000)))[0])


def compute_scores(model, table):
    return model.compute_placement_scores(read_batch(table, model.schema))


@pytest.fixture(scope="module")
def table():
    return SHOP.logs(20_000)


@pytest.fixture(scope="module")
def response(table):
    return fit_and_prune(table)


@pytest.fixture(scope="module")
def confounded_response():
    """Fitted to amounts on half of the clicks, under a logging policy with unlogged features."""
    table = CONFOUNDED_SHOP.logs(12_000, shuffled=0.2)
    is_purchase = table.click * (np.random.default_rng(0).random(len(table)) < 0.5) > 0
    table["amount"] = table.price.where(is_purchase)
    return fit_model(tile_tf.read_logs(table, "2x3", tile_tf.Roles(value="amount")), steps=600)


def test_examination_is_separated_from_attractiveness(response, table):
    visits = SHOP.visits(300, 12)
    scores = compute_scores(response, visits.table)
    for on_phone in (0, 1):
        learned = scores.examination.numpy()[visits.on_phone == on_phone].mean(0)
        assert (learned - np.log(SHOP.examination[on_phone])).std() < 0.08
    # The logging policy put the best items first, so raw click rates are biased.
    click_rates = table.query("screen == 'laptop'").groupby(["row", "col"]).click.mean()
    assert np.log(click_rates.to_numpy() / SHOP.examination[0]).std() > 0.16
    learned = np.exp(scores.attractiveness).ravel()
    assert np.corrcoef(learned, visits.attractiveness.ravel())[0, 1] > 0.9


def test_pruned_keeps_only_the_true_interaction(response):
    (group,), channels = response.kept
    assert (response.schema.group_features[group].name, list(channels)) == ("genre", [])
    kernel = compute_scores(response, create_requests([6])).kernels.groups
    np.testing.assert_allclose(kernel[0, :, 0], [0, -0.8, 0, -0.8, 0, 0], atol=0.15)


def test_save_and_load_pruned_model(response, tmp_path):
    response.save(tmp_path / "response.keras")
    loaded = tile_tf.load_model(tmp_path / "response.keras")
    batch = read_batch(create_requests([TILES] * 3), response.schema)
    np.testing.assert_array_equal(loaded(batch), response(batch))


def test_small_logs_give_no_interactions_and_unobserved_tile_ranks_last():
    shop = dataclasses.replace(SHOP, same_genre=0)
    table = shop.logs(300).query("not (row == 0 and col == 1)")  # The best tile on laptops.
    response = fit_and_prune(table, batch_size=128)
    assert [list(indices) for indices in response.kept] == [[], []]
    batch = read_batch(create_requests([5] * 20), response.schema)
    assert (response.compute_placement_scores(batch).examination.numpy().argmin(1) == 1).all()
    network = tile_tf.TileNetwork(response.schema, shop.template, response=response)
    assert (network(batch).numpy()[:, 1] == -1).all()


@pytest.mark.slow
def test_user_item_preferences_are_learned_from_ids():
    rng, page_count = np.random.default_rng(0), 4000
    page = np.repeat(np.arange(page_count), TILES)
    item = rng.random((page_count, 60)).argsort(1)[:, :TILES].ravel()
    user = rng.integers(60, size=page_count)[page]
    is_preferred = user % 2 == item % 2  # Neither id has a marginal effect.
    row, col = np.divmod(np.arange(len(page)) % TILES, 3)
    table = pd.DataFrame({"page_id": page, "user_id": user, "item_id": item})
    clicks = rng.binomial(1, np.where(is_preferred, 0.3, 0.05))
    response = fit_and_prune(table.assign(row=row, col=col, click=clicks))
    attractiveness = compute_scores(response, table).attractiveness.numpy().ravel()
    assert np.corrcoef(attractiveness, is_preferred)[0, 1] > 0.9


def test_randomized_pages_separate_logging_policy_bias_from_examination(confounded_response):
    visits = CONFOUNDED_SHOP.visits(300, 12)
    examination = compute_scores(confounded_response, visits.table).examination.numpy()
    truth = np.log(CONFOUNDED_SHOP.examination[visits.on_phone.astype(int)])
    errors, bias = (examination - truth).mean(0), confounded_response.logging_policy_bias()[0]
    assert abs(errors[0] - errors[-1]) < 0.2 < 0.5 < bias[0] - bias[-1]


def test_predicted_click_value_gives_more_revenue_than_clicks(confounded_response):
    shop, response = CONFOUNDED_SHOP, confounded_response
    visits = shop.visits(500, 12)
    shown = shop.compute_logged_layouts(visits)
    batch = read_batch(visits.table, response.schema).take_items(shown)
    scores = response.compute_placement_scores(batch)
    prices = np.take_along_axis(visits.table.price.to_numpy().reshape(500, 12), shown, 1)
    assert np.median(np.abs(scores.click_value - np.log(0.5 * prices))) < 0.12

    for_value = tile_tf.TileNetwork(response.schema, shop.template, response=response)(batch)
    for_clicks = sort_by_examination(scores._replace(click_value=None), batch.item_mask)
    clicks, revenue = [], []
    for layouts in (for_value.numpy(), for_clicks):
        probabilities = shop.compute_click_probabilities(
            visits, np.take_along_axis(shown, layouts, 1)
        )
        clicks.append(probabilities.sum())
        revenue.append((probabilities * np.take_along_axis(prices, layouts, 1)).sum())
    assert clicks[0] < clicks[1] and revenue[0] > 1.02 * revenue[1]
