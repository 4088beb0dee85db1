"""The parts of `wmplan assess`: its config, what it saves of the model and of episodes, and its warnings."""
