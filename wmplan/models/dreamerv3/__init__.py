"""The world model of DreamerV3, which is checked against the published code."""
