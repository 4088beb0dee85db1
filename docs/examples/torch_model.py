"""A PyTorch model of Pendulum, which predicts no reward. `python torch_model.py` trains it."""

import gymnasium
import torch
from torch import nn


class Dynamics(nn.Sequential):
    context = 1

    def __init__(self, trained=True):
        super().__init__(nn.Linear(4, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 3))
        if trained:
            self.load_state_dict(torch.load("pendulum.pt", weights_only=True))

    @torch.no_grad()
    def predict(self, obs, actions, plans):
        path = [torch.as_tensor(obs[:, -1:]).expand(-1, plans.shape[1], -1)]
        for action in torch.as_tensor(plans).unbind(2):
            path.append(path[-1] + self(torch.cat([path[-1], action], -1)))
        return {"obs": torch.stack(path[1:], 2)}


def upright(next_obs, action):
    return next_obs[:, 0] - 0.02 * next_obs[:, 2] ** 2


if __name__ == "__main__":
    torch.manual_seed(0)
    envs, actions = gymnasium.make_vec("Pendulum-v1", 64), 4 * torch.rand(8, 64, 1) - 2
    rows = [envs.reset(seed=0, options={"y_init": 8})[0], *(envs.step(a.numpy())[0] for a in actions)]
    path, model = torch.stack(list(map(torch.as_tensor, rows))), Dynamics(trained=False)
    optimiser = torch.optim.Adam(model.parameters())
    for rate in torch.linspace(0.02, 0, 1000).tolist():
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (model(torch.cat([path[:-1], actions], -1)) - path.diff(dim=0)).abs().mean().backward()
        optimiser.step()
    torch.save(model.state_dict(), "pendulum.pt")
