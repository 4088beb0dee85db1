"""A model that was trained elsewhere, in any framework, behind one batched `predict` method."""
