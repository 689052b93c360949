"""The Keras contracts that all layers and models share."""

import importlib
import json
import pkgutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import SHOP

import tile_tf
from tile_tf.data.conjunctions import Condition, Conjunction
from tile_tf.distribute.replicated_model import MetricUpdate, ReplicatedModel, StepResult
from tile_tf.framework import base, compat


@pytest.fixture(scope="module")
def examples():
    """An instance of every layer and model class, by class."""
    table = SHOP.logs(600, shuffled=0.5)
    logs = tile_tf.read_logs(
        table.assign(amount=table.price * table.click), "2x3", tile_tf.Roles(value="amount")
    )
    schema, template = logs.schema, logs.template
    response = tile_tf.ResponseModel(
        schema,
        template,
        tile_tf.Exposure.of(logs),
        kept=([0], []),
        behaviour="cascade",
        conjunctions=(Conjunction((Condition("price", "<", 20.0),)),),
    )
    paper = tile_tf.TileNetwork(schema, template, tile_tf.NetworkSettings.preset("paper"))
    environment = tile_tf.Environment(schema, tile_tf.ClickModel(schema), range(6))
    roots = [
        tile_tf.PolicyGradient(tile_tf.TileNetwork(schema, template, response=response)),
        tile_tf.ActorCritic(paper, environment),
        tile_tf.Seq2Slate(schema, template),
        tile_tf.Deconv(schema, template),
    ]
    found = (layer for root in roots for layer in root._flatten_layers())
    return {type(layer): layer for layer in found if isinstance(layer, base.Layer)}


def find_subclasses(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from find_subclasses(subclass)


def test_examples_cover_every_concrete_layer(examples):
    for package in ("features", "layers", "click_models", "models", "simulation"):
        path = importlib.import_module(f"tile_tf.{package}").__path__
        for module in pkgutil.walk_packages(path, f"tile_tf.{package}."):
            importlib.import_module(module.name)
    classes = {c for c in find_subclasses(keras.Layer) if c.__module__.startswith("tile_tf.")}
    abstract = {"Layer", "Model", "ReplicatedModel", "Policy", "PointerCell", "PlanningCell"}
    assert {cls.__name__ for cls in classes - set(examples)} == abstract


def test_every_layer_survives_serialization(examples):
    for cls, layer in examples.items():
        serialized = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
        restored = keras.saving.deserialize_keras_object(serialized)
        assert type(restored) is cls
        assert json.loads(json.dumps(restored.get_config())) == serialized["config"], cls
        assert [w.shape for w in restored.weights] == [w.shape for w in layer.weights], cls


def test_from_config_restores_trainable(logs):
    model = tile_tf.ClickModel(logs.schema)
    model.trainable = False
    restored = tile_tf.ClickModel.from_config(model.get_config())
    assert not any(weight.trainable for weight in restored.weights)


def test_from_config_rejects_newer_format():
    config = tile_tf.layers.SelfAttentionEncoder(4).get_config() | {"format_version": 99}
    with pytest.raises(tile_tf.InputError, match="newer tile-tf"):
        tile_tf.layers.SelfAttentionEncoder.from_config(config)


def test_mixed_precision_raises(logs):
    with pytest.raises(ValueError, match="dtype_policy='mixed_float16'"):
        tile_tf.layers.SelfAttentionEncoder(4, dtype="mixed_float16")
    keras.config.set_dtype_policy("mixed_float16")
    try:
        with pytest.raises(ValueError, match="only the float32"):
            tile_tf.TileNetwork(logs.schema, logs.template, dtype="float32")
    finally:
        keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("name", ["ResponseModel", "PolicyGradient", "ClickModel"])
def test_compile_rejects_loss_and_metrics(examples, name):
    model = examples[getattr(tile_tf, name)]
    with pytest.raises(ValueError, match="does not take loss"):
        model.compile("adam", loss="mse")
    with pytest.raises(ValueError, match="loss"):
        model.compile("adam", "mse")
    with pytest.raises(ValueError, match="does not take metrics"):
        model.compile("adam", metrics=[keras.metrics.AUC()])


def test_load_model_restores_optimizer_of_click_model(logs, tmp_path):
    model = tile_tf.ClickModel(logs.schema)
    model.compile("adam")
    model.optimizer.build(model.trainable_variables)
    model.optimizer.iterations.assign(7)
    model.save(tmp_path / "model.keras")
    assert tile_tf.load_model(tmp_path / "model.keras").optimizer.iterations == 7


class ConstantGradientModel(ReplicatedModel):
    def __init__(self):
        super().__init__()
        self.weight, self.mean = self.add_weight((), "zeros"), keras.metrics.Mean()
        self.built = True

    @property
    def metrics(self):
        return [self.mean]

    def compute_step(self, data, seeds):
        return StepResult([MetricUpdate.from_values(data[0])], [tf.constant(2.0)])


@pytest.mark.parametrize(
    "create_optimizer",
    [
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.25)),
        lambda: keras.optimizers.SGD(0.25, loss_scale_factor=128),
    ],
)
def test_loss_scale_does_not_change_the_update(create_optimizer):
    model = ConstantGradientModel()
    model.compile(create_optimizer())
    model.fit(tf.data.Dataset.from_tensors((np.ones(2, "f4"),)), shuffle=False, verbose=0)
    assert model.weight.numpy() == -0.5


def test_import_check_rejects_other_backends(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(ImportError, match="backend='jax'"):
        compat._check_libraries()


@pytest.mark.parametrize(
    ("owner", "name"), [(o, name) for o, names in compat._PRIVATE_NAMES.items() for name in names]
)
def test_import_check_rejects_missing_private_name(monkeypatch, owner, name):
    for cls in owner.__mro__:
        if name in vars(cls):
            monkeypatch.delattr(cls, name)
    with pytest.raises(ImportError, match=name):
        compat._check_libraries()
