"""The commands, on one model that `demo` trains in full."""

import io
import json
import re
import shutil
import zipfile
from contextlib import redirect_stdout
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import SHOP, read_batch

import tile_tf
from tile_tf.cli import commands
from tile_tf.cli.main import main

SETTINGS = tile_tf.Settings(
    tile_tf.ResponseSettings(steps=500),
    policy=tile_tf.PolicySettings(steps_per_epoch=50, max_epochs=2),
)


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A model directory with version 1, its `shop_logs.csv`, and the command's `output.txt`."""
    directory = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as output:
        patch.setattr(commands, "Shop", lambda: SHOP)
        patch.setattr(commands, "_DEMO_PAGE_COUNT", 6000)
        patch.setattr(commands, "_DEMO_SHUFFLED_FRACTION", 0)
        patch.setattr(commands, "_DEMO_SETTINGS", SETTINGS)
        assert run_command("demo", "--out", directory) == 0
    (directory / "output.txt").write_text(output.getvalue())
    return directory


@pytest.fixture(scope="module")
def model(directory):
    return tile_tf.LayoutModel(directory)


def test_demo_prints_examination_page_and_true_lift(directory):
    output = (directory / "output.txt").read_text()
    assert output.index("Learned examination") < output.index("One page") < output.index("True")
    assert float(output.split()[-1].rstrip("%")) > 20


def test_train_reports_behaviour_effects_and_baselines(directory, model):
    behaviour, effect = model.metrics["behaviour"], model.metrics["learned"]["neighbour_effects"][0]
    assert behaviour["sentence"] in (directory / "output.txt").read_text()
    assert (effect["kind"], effect["neighbour_feature"]) == ("shared", "genre")
    assert effect["changes"]["adjacent"] < -0.3
    report = ReportParser()
    report.feed((model.path / "report.html").read_text(encoding="utf-8"))
    for entry in (behaviour, effect, model.metrics["baselines"]):
        assert entry["sentence"] in report.text
    assert f"{behaviour['name']} (selected)" in report.text


def test_train_writes_examination_and_metrics(model):
    table = model.attention
    assert table[["row", "col"]].to_numpy().tolist() == SHOP.template.coordinates.tolist()
    assert table.attention.max() == 1
    assert np.corrcoef(table.attention, [0.6, 0.4] @ SHOP.examination)[0, 1] > 0.9
    assert model.metrics["log_loss"]["model"] < model.metrics["log_loss"]["constant"]


def test_version_contains_no_id_and_warm_up_no_logged_value(directory, model):
    table = pd.read_csv(directory / "shop_logs.csv")
    with zipfile.ZipFile(model.path / "model.keras") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    contents += [path.read_bytes() for path in model.path.rglob("*") if path.is_file()]
    pattern = b"|".join(value.encode() for value in [*table.item_id.unique(), "visit-0-"])
    assert not any(re.search(pattern, content) for content in contents)
    warm_up = (model.path / "assets.extra/xla_warmup_requests").read_bytes()
    knots = model.manifest.schema.find("price").quantiles[0].knots
    assert not any(np.float32(knot).tobytes() in warm_up for knot in knots if knot % 1)
    assert not any(genre.encode() in warm_up for genre in table.genre.unique())


def test_layout_beats_row_by_row_on_true_clicks(directory, tmp_path):
    visits = SHOP.visits(300, 12)
    visits.table.to_csv(tmp_path / "requests.csv", index=False)
    output_path = tmp_path / "new/out.csv"
    assert run_command("layout", directory, tmp_path / "requests.csv", "--out", output_path) == 0
    placements = pd.read_csv(output_path)
    assert placements.columns.tolist() == ["page_id", "item_id", "row", "col"]
    layouts = SHOP.read_layouts(visits, placements)
    baseline = SHOP.compute_expected_clicks(visits, SHOP.fill_row_by_row(visits.attractiveness))
    assert SHOP.compute_expected_clicks(visits, layouts) > 1.15 * baseline

    network = tile_tf.load_model(directory / "1/model.keras")
    np.testing.assert_array_equal(network(read_batch(visits.table, network.schema)), layouts)


def test_train_on_ids_alone_learns_but_is_not_published_over_better_model(
    directory, tmp_path, capsys, without_xla, without_policy_training
):
    shutil.copytree(directory / "1", tmp_path / "1")
    (tmp_path / "config.toml").write_text("[response]\nsteps = 300\nbatch_tiles = 1200")
    features = SHOP.logs(1).columns.drop(["page_id", "item_id", "row", "col", "click"])
    options = ["--grid", "2x3", "--out", tmp_path, "--config", tmp_path / "config.toml"]
    options.append("--new-schema")
    logs_path = directory / "shop_logs.csv"
    assert run_command("train", logs_path, *options, "--ignore", ",".join(features)) == 3
    message = capsys.readouterr().err
    assert "clearly worse than version 1" in message and "--force publishes" in message
    assert tile_tf.LayoutModel(tmp_path).path == tmp_path / "1"

    rejected, visits = tile_tf.LayoutModel(tmp_path / "rejected"), SHOP.visits(200, 12)
    layouts = SHOP.read_layouts(visits, rejected.layout(visits.table[["page_id", "item_id"]]))
    selected = np.take_along_axis(visits.attractiveness, layouts, 1)
    assert selected.mean() > 1.1 * visits.attractiveness.mean()


def test_evaluate_skips_training_pages_and_matches_train(directory, model, tmp_path, capsys):
    logs_path = directory / "shop_logs.csv"
    assert run_command("evaluate", model.path, logs_path, "--out", tmp_path) == 0
    trained, evaluated = model.metrics, json.loads((tmp_path / "metrics.json").read_text())
    assert evaluated["pages"]["skipped"] == trained["pages"]["training"]
    assert evaluated["lift"]["estimate"] == pytest.approx(trained["lift"]["estimate"], abs=1e-4)
    assert trained["lift"]["estimate"] > 0.1 and trained["lift"]["verdict"] != "proven"
    assert evaluated["lift"]["sentence"] in capsys.readouterr().out
    assert evaluated["behaviour"]["alternatives"] == trained["behaviour"]["alternatives"] != []

    training, _ = tile_tf.read_logs(logs_path, "2x3").split(0.2)
    with pytest.raises(tile_tf.InputError, match="may have trained on all"):
        tile_tf.evaluate(model, training)


class ReportParser(HTMLParser):
    text, sources = "", ()

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attrs):
        self.sources += tuple(value for name, value in attrs if name in ("src", "href"))


def test_evaluate_proves_lift_on_shuffled_pages_and_escapes_text(model, tmp_path):
    markup = '<img src=x onerror="alert(1)">{{ 7 * 7 }}'
    table = SHOP.logs(4000, shuffled=0.3, seed=5)
    table = table.assign(page_id=markup + table.page_id).rename(columns={"price": "PRICE"})
    table[markup] = table.PRICE * table.click
    metrics = tile_tf.evaluate(model, table)
    assert (metrics["lift"]["verdict"], metrics["pages"]["skipped"]) == ("proven", 0)
    assert metrics["comparisons"]["network"]["estimate"] > metrics["comparisons"]["sorted"]["high"]

    tile_tf.evaluate(model, table, out=tmp_path, roles=tile_tf.Roles(value=markup))
    report = ReportParser()
    report.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert (
        f"Change in {markup}" in report.text
        and "Page " in report.text
        and "visit-" not in report.text
    )
    assert report.sources and all(source.startswith("data:image/svg") for source in report.sources)


def test_warm_start_adds_new_ids_and_keeps_old_evidence(directory, model, tmp_path, without_xla):
    shutil.copytree(directory / "1", tmp_path / "1")
    week = SHOP.logs(400, seed=7).assign(day=np.arange(2400) // 6)
    is_new = week.index % 7 == 0
    week.loc[is_new, ["item_id", "genre"]] = "LP-new", "polka"
    week.loc[is_new, "click"] = np.random.default_rng(0).binomial(1, 0.3, is_new.sum())
    week.loc[week.day % 5 == 0, "listener"] = "critic"
    settings = tile_tf.Settings(
        tile_tf.ResponseSettings(steps=300, batch_tiles=600),
        policy=tile_tf.PolicySettings(steps_per_epoch=5, max_epochs=1),
    )
    rules = tile_tf.Rules({"label": 4}, ["genre"])
    options = {"roles": tile_tf.Roles(time="day"), "settings": settings, "rules": rules}
    retrained = tile_tf.train(week, "2x3", out=tmp_path, warm_start=True, progress=False, **options)
    assert retrained.path == tmp_path / "2" and retrained.metrics["previous"]["pages"] == 80
    assert retrained.manifest.rules == rules

    visits = SHOP.visits(300, 12)
    old, new = (SHOP.read_layouts(visits, m.layout(visits.table)) for m in (model, retrained))
    assert SHOP.compute_expected_clicks(visits, new) > 0.93 * SHOP.compute_expected_clicks(
        visits, old
    )
    visits.table.loc[::12, ["item_id", "genre"]] = "LP-new", "polka"
    assert (retrained.layout(visits.table).item_id == "LP-new").sum() > 290
    skipped = tile_tf.evaluate(retrained, directory / "shop_logs.csv")["pages"]["skipped"]
    assert skipped == model.metrics["pages"]["training"]
