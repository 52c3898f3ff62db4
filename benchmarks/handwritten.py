"""The baseline: a study as one would write it with PyTorch's and Ray Tune's defaults.

`--expert` adds the advice of a tuning guide: reused actors, channels-last, fused Adam, no loader.
Start it through `python -m benchmarks.study_speed`, which gives Ray a safe environment.
"""

import argparse
import os
import tempfile
from typing import Any

import torch
from torch import Tensor, nn

from studyrunner.core.architecture import Architecture, named
from studyrunner.models.layers import layers  # PyTorch's own, in a Sequential

WEIGHTS = {"uae": 1.0, "oae": 1e-2, "beta_vae": 1e-3}


class ByHand:
    def __init__(
        self, plan: Architecture, model: str, size: int, device: str = "cpu", expert: bool = False
    ) -> None:
        self.model, self.size, self.expert = model, size, expert
        self.weight = WEIGHTS[model]
        self.network = nn.ModuleList(layers(plan, size, 1 + (model == "beta_vae"))).to(device)
        if expert:
            self.network.to(memory_format=torch.channels_last)
        self.adam = torch.optim.Adam(self.network.parameters(), fused=expert or None)

    def loss(self, x: Tensor) -> Tensor:
        encoder, decoder = self.network
        z = encoder(x)
        if self.model == "beta_vae":
            mean, deviation = z[:, : self.size], (z[:, self.size :] / 2).exp()
            z = torch.randn_like(mean) * deviation + mean
            penalty = ((deviation**2 + mean**2 - 1) / 2 - deviation.log()).sum() / len(z)
        else:
            matrix = z.T.corrcoef() if self.model == "uae" else z.T.mm(z)
            penalty = nn.functional.mse_loss(matrix, torch.eye(self.size, device=z.device))
        return nn.functional.mse_loss(decoder(z), x) + self.weight * penalty

    def epoch(self, training: Tensor, validation: Tensor, batch: int) -> dict[str, float]:
        if self.expert:
            order = torch.randperm(len(training), device=training.device)
            loader: Any = (training[rows] for rows in order.split(batch))
        else:
            loader = torch.utils.data.DataLoader(training, batch_size=batch, shuffle=True)
        for x in loader:
            self.loss(x).backward()
            self.adam.step()
            self.adam.zero_grad()
        encoder, decoder = self.network
        with torch.no_grad():
            z = encoder(validation)[:, : self.size]
            nmse = (decoder(z) - validation).square().mean()
        return {"nmse": float(nmse), "det_r": float(z.T.corrcoef().det())}


def trial(config: dict[str, Any]) -> dict[str, float]:
    import h5py

    with h5py.File(config["data"]) as file:
        values = torch.tensor(file["load"][...])
    values = values.view(len(values), -1, *values.shape[-2:])
    training, validation = values.split(round(0.9 * len(values)))
    centre = training.mean(dim=0)
    spread = (training - centre).std()
    training, validation = (training - centre) / spread, (validation - centre) / spread

    torch.manual_seed(config["seed"])
    plan = named(config["network"], tuple(values.shape[1:]), grid=True)
    model, weight = config["point"].split(":")
    run = ByHand(plan, model, config["latent"], expert=config["expert"])
    run.weight = float(weight)
    return [run.epoch(training, validation, config["batch"]) for _ in range(config["epochs"])][-1]


if __name__ == "__main__":
    if "STUDYRUNNER_RAY_HOME" not in os.environ:
        raise SystemExit(__doc__)
    import ray
    from ray import tune

    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    points = [f"{model}:{weight}" for model, weight in WEIGHTS.items()]
    parser.add_argument("--points", nargs="+", default=points, metavar="MODEL:WEIGHT")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--latent", type=int, default=10)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--network", default="ditching")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--expert", action="store_true")
    given = parser.parse_args()
    space = {
        "point": tune.grid_search(given.points),
        "seed": tune.grid_search(list(range(given.seeds))),
    }
    ray.init(address="local")
    with tempfile.TemporaryDirectory() as folder:
        analysis = tune.run(
            trial,
            config=space | vars(given),
            reuse_actors=given.expert,
            storage_path=folder,
            verbose=0,
        )
        print(analysis.results_df[["nmse", "det_r"]])
