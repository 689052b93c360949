"""What earlier releases stored still opens and gives the same results. See tests/stored."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import STORED, read_batch

import tile_tf
from tile_tf.pipeline.prepare import open_training_job
from tile_tf.pipeline.sources import LogSource
from tile_tf.trainers.warm_start import WarmStart

FORMATS = {"format-1": 1, "format-2": 2, "format-3": 3, "0.5.0-value": 3, "0.5.0-paper": 3}
KERAS_FILES = sorted((STORED / "keras").glob("*.keras"))


@pytest.fixture(scope="module", params=FORMATS)
def directory(request):
    return STORED / request.param


@pytest.fixture(scope="module")
def stored_network(directory):
    return tile_tf.load_model(directory / "1/model.keras")


def assert_recorded_layouts(network, directory):
    pages = tile_tf.read_requests(directory / "requests.csv", network.schema)
    layouts = network(read_batch(directory / "requests.csv", network.schema)).numpy()
    box = network.template.box
    placements = pages.placements(np.where(box < 0, -1, layouts[:, box]))
    pd.testing.assert_frame_equal(placements, pd.read_csv(directory / "layouts.csv"))


def test_saved_model_gives_recorded_layouts(directory):
    model = tile_tf.LayoutModel(directory)
    assert model.manifest.format_version == FORMATS[directory.name]
    placements = model.layout(directory / "requests.csv")
    pd.testing.assert_frame_equal(placements, pd.read_csv(directory / "layouts.csv"))


def test_keras_model_gives_recorded_layouts(stored_network, directory):
    assert_recorded_layouts(stored_network, directory)


def test_evaluate_on_new_logs(directory):
    table = pd.read_csv(directory / "new_logs.csv.gz")
    metrics = tile_tf.evaluate(directory, table)
    assert sum(metrics["pages"].values()) == table.page_id.nunique()
    # Formats 1 and 2 have no record of their pages, and held out a tenth of all ids.
    template = tile_tf.LayoutModel(directory).manifest.template
    _, held_out = tile_tf.read_logs(
        table, template, tile_tf.Roles(ignore=table.filter(["amount"]))
    ).split(0.1)
    expected = table.page_id.nunique() if FORMATS[directory.name] >= 3 else len(held_out)
    assert metrics["pages"]["held_out"] == expected
    assert (metrics["behaviour"]["name"], metrics["behaviour"]["alternatives"]) == ("position", [])
    lift = metrics["lift"]
    assert lift["production_pages"] + lift["shuffled_pages"] == expected


def test_warm_start_begins_with_recorded_layouts(stored_network, directory, tmp_path):
    shutil.copytree(directory / "1", tmp_path / "1")
    roles = tile_tf.Roles(value=stored_network.schema.value)
    source = LogSource(directory / "new_logs.csv.gz", stored_network.template, roles)
    with open_training_job(source, tmp_path, tile_tf.Settings(), warm_start=True) as job:
        assert job.warm_start
        warm_start = WarmStart(stored_network, job.training, repeated_page_count=0)
    settings = warm_start.merge_settings(job.settings)
    response = warm_start.create_response(settings, stored_network.response.exposure)
    network = warm_start.create_network(response.copy(stored_network.response.kept), job.rules)
    assert_recorded_layouts(network, directory)


def test_migration_replaces_ids_by_hashes(tmp_path):
    tile_tf.load_model(STORED / "0.5.0-value/1/model.keras").save(tmp_path / "model.keras")
    old, new = (
        zipfile.Path(path / "model.keras", "config.json").read_text()
        for path in (STORED / "0.5.0-value/1", tmp_path)
    )
    assert "@example.com" in old and "@example.com" not in new and "LP00" not in new


def test_migration_keeps_categories_that_differ_in_case_distinct():
    config = json.loads(
        zipfile.Path(STORED / "keras/410d451-network.keras", "config.json").read_text()
    )["config"]
    genre = next(feature for feature in config["schema"]["features"] if feature["name"] == "genre")
    genre["values"][:2] = "bags", "BAGS"
    schema = tile_tf.layers.FeatureLookup.from_config({"schema": config["schema"]}).schema
    table = pd.read_csv(STORED / "keras/requests.csv")[:2].assign(genre=["bags", "BAGS"])
    column = schema.select("item", "category", "id").index(schema.find("genre"))
    assert read_batch(table, schema).item_value_indices[0, :, column].numpy().tolist() == [1, 2]


def test_layout_applies_request_rules_to_format_1():
    directory = STORED / "format-1"
    recorded, table = (pd.read_csv(directory / name) for name in ("layouts.csv", "requests.csv"))
    excluded = recorded.item_id[0]
    placed = tile_tf.LayoutModel(directory).layout(table.assign(exclude=table.item_id == excluded))
    assert len(placed) == len(recorded) and excluded not in set(placed.item_id)


def assert_recorded_state(model, path):
    recorded = json.loads(path.read_text())
    variables = {"weight_norms": model.weights}
    if "optimizer_norms" in recorded:
        variables["optimizer_norms"] = model.optimizer.variables
    for key, values in variables.items():
        norms = [np.linalg.norm(variable.numpy().astype(float)) for variable in values]
        np.testing.assert_allclose(norms, recorded[key], atol=1e-5)
    if "output" in recorded:
        schema = getattr(model, "network", model).schema
        output = model(read_batch(path.parent / "requests.csv", schema))
        np.testing.assert_allclose(output, recorded["output"], atol=1e-5)


@pytest.mark.parametrize("path", KERAS_FILES, ids=lambda path: path.stem)
def test_load_model_restores_weights_and_optimizer(path):
    assert_recorded_state(tile_tf.load_model(path), path.with_suffix(".json"))


@pytest.mark.parametrize("suffix", [".weights.h5", ".keras"])
def test_load_weights_migrates_paths(suffix):
    path = STORED / "keras/410d451-network.keras"
    network = tile_tf.TileNetwork.from_config(tile_tf.load_model(path).get_config())
    network.load_weights(path.with_suffix(suffix))
    assert_recorded_state(network, path.with_suffix(".json"))
