"""The paper's experiment: `run` trains every method in every environment, and writes the tables."""

from tile_tf.trainers.paper.experiment import run
from tile_tf.trainers.paper.plan import QUICK, Cell, Plan

__all__ = ["QUICK", "Cell", "Plan", "run"]
