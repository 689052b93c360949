"""The re-ranking data of Pei et al. 2019. Importing this registers the builder."""

from tile_tf.datasets.rerank.builder import Rerank

__all__ = ["Rerank"]
