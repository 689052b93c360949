"""Trains the model in `demo/` again, with the current code. Run it with: make saved-demo"""

import shutil
import tempfile
from pathlib import Path

import tile_tf
from tile_tf.artifacts.model_directory import find_version
from tile_tf.tables.writing import write_table

DEMO_DIRECTORY = Path(__file__).parent / "demo"
RULES = tile_tf.Rules({"label": 4}, ("genre",))
# Narrow id embeddings keep the version below 2 MB.
SETTINGS = tile_tf.Settings(
    tile_tf.ResponseSettings(id_width=2, steps=1000), policy=tile_tf.PolicySettings(max_epochs=4)
)


def main() -> None:
    shop, old_version = tile_tf.Shop(), find_version(DEMO_DIRECTORY)
    with tempfile.TemporaryDirectory() as directory:
        logs = shop.logs(3500, shuffled=0.15)
        model = tile_tf.train(logs, shop.template, out=directory, settings=SETTINGS, rules=RULES)
        assert model is not None
        write_table(model.layout(DEMO_DIRECTORY / "requests.csv"), DEMO_DIRECTORY / "layouts.csv")
        # A new number, so that a running server loads it.
        shutil.copytree(model.path, DEMO_DIRECTORY / str(int(old_version.name) + 1))
    shutil.rmtree(old_version)


if __name__ == "__main__":
    main()
