"""The default world model: a recurrent state-space model with Gaussian latents."""
