import shutil

import pandas as pd
import pytest
from helpers import STORED
from scroll_fixtures import truncate

from tile_tf import Roles, read_logs
from tile_tf.artifacts.manifest import Manifest
from tile_tf.artifacts.provenance import Provenance
from tile_tf.data.shards import Shards
from tile_tf.pipeline.prepare import open_evaluation_job

VERSION = STORED / "0.5.0-paper" / "1"


def create_scrolled_table(prefix):
    table = pd.read_csv(VERSION.parent / "new_logs.csv.gz")
    page_indices = pd.factorize(table.page_id)[0]
    table = truncate(table.assign(page_id=page_indices), 0.5)
    return table.assign(page_id=prefix + table.page_id.astype(str))


def is_evaluated_as_truncated(version, roles=None):
    with open_evaluation_job(version, create_scrolled_table("new"), roles) as job:
        return job.unseen.load_first().is_truncated


def test_open_evaluation_job_infers_reading_if_version_has_none():
    assert is_evaluated_as_truncated(VERSION)


@pytest.mark.parametrize(
    ("trained_cause", "roles", "expected"),
    [
        (None, None, True),
        ("complete", None, False),
        ("complete", Roles(), False),
        ("complete", Roles(short_pages="scroll"), True),
    ],
)
def test_open_evaluation_job_defaults_to_trained_reading(tmp_path, trained_cause, roles, expected):
    version = shutil.copytree(VERSION, tmp_path / "1")
    template = Manifest.read(version).template
    logs = read_logs(create_scrolled_table("old"), template, Roles(short_pages=trained_cause))
    Provenance.from_logs(Shards.from_logs(logs), None).write(version)
    assert Provenance.read(version).roles.short_pages == (trained_cause or "scroll")
    assert is_evaluated_as_truncated(version, roles) == expected
