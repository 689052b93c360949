"""Statistics of A/B tests. They need no model, and do not import TensorFlow."""
