"""Lets `wmplan assess` score a model with stable-worldmodel's `encode` and `rollout`, such as LeWM."""

import torch

# ImageNet's, with which the published models were trained.
MEAN = torch.tensor([0.485, 0.456, 0.406])
STD = torch.tensor([0.229, 0.224, 0.225])


class Adapter:
    """One step of the model takes `block` actions, so set env.action_repeat to that.

    If it was trained on standardised actions, give their mean and standard deviation.
    """

    context = 1

    def __init__(self, model, block=5, action_mean=0.0, action_std=1.0):
        self.model = model.eval()
        self.device = next(model.parameters()).device
        self.block = block
        self.action_mean = torch.as_tensor(action_mean)
        self.action_std = torch.as_tensor(action_std)

    def pixels(self, obs):
        """From uint8 [b, t, h, w, 3] to [b, t, 3, h, w]."""
        return ((torch.as_tensor(obs) / 255 - MEAN) / STD).movedim(-1, -3).to(self.device)

    @torch.no_grad()
    def encode(self, obs):
        return self.model.encode({"pixels": self.pixels(obs)})["emb"]

    @torch.no_grad()
    def predict(self, obs, actions, plans, goal=None):
        held = ((torch.as_tensor(plans) - self.action_mean) / self.action_std).repeat(1, 1, 1, self.block)
        pixels = self.pixels(obs)[:, None].expand(-1, plans.shape[1], -1, -1, -1, -1)
        path = self.model.rollout({"pixels": pixels}, held.to(self.device))["predicted_emb"]
        return {"latent": path[:, :, 1:]}  # the first is the present
