import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from experiment_fixtures import create_experiment_logs
from helpers import STORED

import tile_tf
from tile_tf.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::tile_tf.errors.InputWarning")
GAIN = create_experiment_logs(click_factors=(1, 1.5))


def run_abtest(logs, **options):
    return tile_tf.abtest(logs, **{"arm": "arm", "control": "old"} | options)


@pytest.mark.parametrize(
    ("factor", "verdict", "reason", "phrase"),
    [
        (1.5, "proven", "gain", "proven"),
        (0.6, "none", "loss", "shows a loss"),
        (1, "none", "not_enough_data", "not enough data yet"),
    ],
)
def test_abtest_states_the_true_direction(factor, verdict, reason, phrase):
    lift = run_abtest(create_experiment_logs(click_factors=(1, factor)))["lift"]
    assert (lift["verdict"], lift["reason"]) == (verdict, reason) and phrase in lift["sentence"]
    assert lift["low"] < factor - 1 < lift["high"]


def test_abtest_with_few_users_gives_no_figure(tmp_path):
    lift = run_abtest(create_experiment_logs(8), out=tmp_path)["lift"]
    assert lift["estimate"] is None and "not enough data yet" in lift["sentence"]


def test_abtest_with_an_unplanned_split_proves_nothing(tmp_path):
    logs = create_experiment_logs(click_factors=(1, 2), fractions=(0.7, 0.3))
    metrics = run_abtest(logs, out=tmp_path)
    assert metrics["sample_ratio_mismatch"] and metrics["lift"]["verdict"] == "none"
    assert run_abtest(logs, split={"old": 70, "new": 30})["lift"]["verdict"] == "proven"


def test_abtest_with_fewer_pages_for_each_user_proves_no_gain():
    logs = create_experiment_logs(click_factors=(1, 1.4), page_factors=(1, 0.2))
    assert run_abtest(logs)["lift"]["reason"] == "loss"
    lift = run_abtest(logs, per="page")["lift"]
    assert (lift["verdict"], lift["reason"]) == ("unconfirmed", "page_count_changed")


def test_abtest_with_a_pre_period_has_a_narrower_interval():
    plain = run_abtest(GAIN)["lift"]
    metrics = run_abtest(GAIN, pre_period=create_experiment_logs(seed=1).drop(columns="arm"))
    lift = metrics["lift"]
    assert metrics["variance_reduction"] > 0.1 and lift["low"] < 0.5 < lift["high"]
    assert lift["high"] - lift["low"] < plain["high"] - plain["low"]


def test_abtest_does_not_prove_a_gain_that_crossover_users_explain():
    logs = create_experiment_logs(4000)
    totals = logs[logs.arm == "old"].groupby("user_id").click.sum()
    pages = logs[logs.user_id.isin(totals.nlargest(150).index)].groupby("user_id").page_id.first()
    logs.loc[logs.page_id.isin(pages), "arm"] = "new"
    metrics = run_abtest(logs)
    assert metrics["lift"]["low"] > 0 and metrics["lift"]["verdict"] == "unconfirmed"
    assert "Users in more than one arm were left out: 150." in metrics["warnings"]


def test_abtest_with_arms_assigned_to_pages_analyzes_by_page():
    logs = create_experiment_logs()
    arms = np.random.default_rng(0).choice(["old", "new"], len(logs))[logs.page_id]
    metrics = run_abtest(logs.assign(arm=arms))
    assert metrics["unit"] == "page" and metrics["lift"]["low"] < 0 < metrics["lift"]["high"]


@pytest.mark.parametrize("logs", [GAIN.drop(columns="user_id"), GAIN.assign(user_id=0)])
def test_abtest_without_users_warns(logs):
    with pytest.warns(UserWarning, match="too narrow"):
        assert run_abtest(logs)["lift"]["per"] == "page"


def test_abtest_with_three_arms_reports_the_best_and_widens_the_intervals():
    logs = create_experiment_logs(1800, click_factors=(1, 0.5, 1.5))
    metrics, pair = run_abtest(logs), run_abtest(logs[logs.arm != "new"])["lift"]
    assert [treatment["reason"] for treatment in metrics["treatments"]] == ["loss", "gain"]
    assert metrics["lift"]["estimate"] == pair["estimate"] and metrics["lift"]["low"] < pair["low"]


def test_abtest_finds_the_segment_that_lost():
    logs = GAIN.assign(click=GAIN.click * ~((GAIN.arm == "new") & (GAIN.screen == "phone")))
    desktop, phone = run_abtest(logs)["treatments"][0]["segments"]["screen"]
    assert phone["high"] < 0 < desktop["estimate"] and desktop["low"] < 0.5 < desktop["high"]


@pytest.mark.parametrize(
    ("control", "values"), [(0, [0.0, 1.0]), ("none", ["None", "x"]), ("Old", [" old", "new"])]
)
def test_abtest_matches_other_spellings_of_the_control(control, values):
    logs = GAIN.assign(arm=np.take(values, GAIN.arm == "new"))
    assert run_abtest(logs, control=control)["lift"]["verdict"] == "proven"


def test_abtest_reports_the_most_frequent_spelling_of_an_arm():
    logs = GAIN.assign(arm=GAIN.arm.str.upper().where(GAIN.index > 61, GAIN.arm))
    assert [arm["name"] for arm in run_abtest(logs)["arms"]] == ["OLD", "NEW"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "a"}, "no arm 'a', only 'new', 'old'"),
        ({"arm": "absent"}, "no column 'absent'"),
        ({"arm": "user_id"}, "cannot be both"),
        ({"split": {"old": 1}}, "exactly the arms"),
        ({"split": {"old": 1, "new": 0}}, "above 0"),
        ({"pre_period": GAIN}, "contains pages of the test"),
        ({"pre_period": GAIN, "user": ""}, "matched by user"),
        ({"outcomes": ["screen"]}, "not a number"),
    ],
)
def test_abtest_rejects_invalid_arguments(options, message):
    with pytest.raises(tile_tf.InputError, match=message):
        run_abtest(GAIN, **options)


def test_abtest_command_writes_an_escaped_report_outside_its_inputs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("earlier").mkdir()
    GAIN.replace({"new": "<b>"}).to_csv("logs.csv", index=False)
    create_experiment_logs(100, seed=1).to_csv("earlier/logs.csv", index=False)
    command = "abtest logs.csv --arm arm --control old --split old=1,<b>=1 --pre-period earlier"
    assert main([*command.split(), "--out", "earlier"]) == 2
    assert main([*command.split(), "--out", "report"]) == 0
    metrics = json.loads(Path("report/metrics.json").read_text())
    assert metrics["lift"]["sentence"] in capsys.readouterr().out
    html = Path("report/report.html").read_text()
    assert "Proven gain" in html and "&lt;b&gt;" in html and "<b>" not in html


def test_evaluate_stops_on_an_ab_test_unless_arms_are_pooled(tmp_path, monkeypatch, capsys):
    logs = pd.read_csv(STORED / "0.5.0-value" / "new_logs.csv.gz")
    logs["bucket"] = np.take(["control", "tiles"], logs.page_id.factorize()[0] % 2)
    logs.to_csv(tmp_path / "logs.csv", index=False)
    model = STORED / "0.5.0-value"
    assert main(["evaluate", str(model), str(tmp_path / "logs.csv"), "--out", str(tmp_path)]) == 2
    message = capsys.readouterr().err
    assert "abtest with --arm bucket" in message and "--pool-arms" in message
    stage = SimpleNamespace(evaluate_version=lambda job, *_: job.unseen)  # Needs no TensorFlow.
    monkeypatch.setitem(sys.modules, "tile_tf.pipeline.evaluate", stage)
    assert len(tile_tf.evaluate(model, logs, pool_arms=True)) == logs.page_id.nunique()
