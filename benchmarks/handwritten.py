"""The baseline: the ditching study as one would write it with PyTorch's and Ray Tune's defaults.

Start it through `python -m benchmarks.study_speed`, which gives Ray a safe environment.
"""

import argparse
import os
import tempfile
from typing import Any

import h5py
import ray
import torch
from ray import tune
from torch import Tensor, nn

WEIGHTS = {"uae": 1.0, "oae": 1e-2, "beta_vae": 1e-3}


class Autoencoder(nn.Module):
    def __init__(self, model: str, size: int) -> None:
        super().__init__()
        self.model, self.size = model, size
        widths = [(1, 8), (8, 16), (16, 32), (32, 64)]
        self.down = nn.ModuleList(nn.Conv2d(i, o, 3, stride=2, padding=1) for i, o in widths)
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(o, i, 3, 2, 1, output_padding=1) for i, o in widths[::-1]
        )
        self.narrow = nn.Linear(64 * 8 * 8, size * (2 if model == "beta_vae" else 1))
        self.widen = nn.Linear(size, 64 * 8 * 8)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        for layer in self.down:
            x = nn.functional.leaky_relu(layer(x))
        code = self.narrow(x.flatten(1))
        z = mean = code[:, : self.size]
        if self.model == "beta_vae":
            deviation = (code[:, self.size :] / 2).exp()
            z = torch.normal(0, 1, mean.shape) * deviation + mean if self.training else mean
            penalty = ((deviation**2 + mean**2 - 1) / 2 - deviation.log()).sum() / len(z)
        else:
            matrix = z.T.corrcoef() if self.model == "uae" else z.T.mm(z)
            penalty = nn.functional.mse_loss(matrix, torch.eye(self.size))
        x = self.widen(z).view(-1, 64, 8, 8)
        for layer in self.up:
            x = layer(nn.functional.leaky_relu(x))
        return x, mean, penalty


def trial(config: dict[str, Any]) -> dict[str, float]:
    with h5py.File(config["data"]) as file:
        loads = torch.tensor(file["load"][...]).unsqueeze(1)
    training, validation = loads.split(round(0.9 * len(loads)))
    centre = training.mean(dim=0)
    spread = (training - centre).std()
    training, validation = (training - centre) / spread, (validation - centre) / spread

    torch.manual_seed(config["seed"])
    network = Autoencoder(config["model"], config["latent"])
    adam = torch.optim.Adam(network.parameters())
    loader = torch.utils.data.DataLoader(training, batch_size=128, shuffle=True)
    for _ in range(config["epochs"]):
        for batch in loader:
            output, _, penalty = network.train()(batch)
            (nn.functional.mse_loss(output, batch) + WEIGHTS[config["model"]] * penalty).backward()
            adam.step()
            adam.zero_grad()
        with torch.no_grad():
            output, z, _ = network.eval()(validation)
    return {
        "nmse": float((output - validation).square().mean()),
        "det_r": float(z.T.corrcoef().det()),
    }


if __name__ == "__main__":
    if "STUDYRUNNER_RAY_HOME" not in os.environ:
        raise SystemExit(__doc__)
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--latent", type=int)
    parser.add_argument("--epochs", type=int)
    space = {"model": tune.grid_search(list(WEIGHTS)), "seed": tune.grid_search([0, 1])}
    ray.init(address="local")
    with tempfile.TemporaryDirectory() as folder:
        tune.run(trial, config=space | vars(parser.parse_args()), storage_path=folder, verbose=0)
