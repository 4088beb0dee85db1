"""A PyTorch model of Pendulum without a decoder or a reward. `python torch_latent.py` trains it."""

import gymnasium
import torch
from torch import nn


class Jepa(nn.Module):
    context = 1

    def __init__(self, trained=True):
        super().__init__()
        self.encoder = nn.Linear(3, 3)
        self.dynamics = nn.Sequential(nn.Linear(4, 64), nn.SiLU(), nn.Linear(64, 3))
        if trained:
            self.load_state_dict(torch.load("jepa.pt", weights_only=True))

    def encode(self, obs):
        return self.encoder(torch.as_tensor(obs))

    def step(self, latent, action):
        return latent + self.dynamics(torch.cat([latent, action], -1))

    @torch.no_grad()
    def predict(self, obs, actions, plans, goal=None):
        path = [self.encode(obs[:, -1:]).expand(-1, plans.shape[1], -1)]
        for action in torch.as_tensor(plans).unbind(2):
            path.append(self.step(path[-1], action))
        return {"latent": torch.stack(path[1:], 2)}


if __name__ == "__main__":
    torch.manual_seed(0)
    envs = gymnasium.make_vec("Pendulum-v1", 64)
    actions = 4 * torch.rand(8, 64, 1) - 2
    rows = [envs.reset(seed=0, options={"y_init": 8})[0], *(envs.step(a.numpy())[0] for a in actions)]
    path = torch.stack(list(map(torch.as_tensor, rows)))
    model = Jepa(trained=False)
    optimiser = torch.optim.Adam(model.parameters())
    for rate in torch.linspace(0.02, 0, 1000).tolist():
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        latents = model.encode(path)
        collapse = (latents.flatten(0, 1).T.cov() - torch.eye(3)).square().sum()
        ((model.step(latents[:-1], actions) - latents[1:]).abs().mean() + collapse).backward()
        optimiser.step()
    torch.save(model.state_dict(), "jepa.pt")
