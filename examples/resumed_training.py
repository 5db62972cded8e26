"""A training that goes on from its last epoch after a crash or a kill. It needs PyTorch.

dbnd run train_and_score              # kill it half way, and give the same command again
dbnd run train_and_score --until train_network
"""

import os

import torch
from torch import nn

from dbnd_like import checkpoint_dir, log_metric, pipeline, task


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))


@task(result="points,labels")
def rings(size: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Points, labelled by whether they lie outside a circle."""
    points = torch.randn(size, 2, generator=torch.Generator().manual_seed(seed))
    return points, (points.norm(dim=1) > 1.2).long()


@task
def train_network(points: torch.Tensor, labels: torch.Tensor, epochs: int, rate: float = 0.01) -> dict:
    torch.manual_seed(0)
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), rate)
    last, done, losses = checkpoint_dir() / "last.pt", 0, []
    if last.exists():
        state = torch.load(last)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["generator"])  # so that the batches are those of an unbroken training
        done, losses = len(state["losses"]), state["losses"]
        print(f"resuming after epoch {done}")

    for epoch in range(done + 1, epochs + 1):
        for batch in torch.randperm(len(points)).split(32):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(points[batch]), labels[batch])
            loss.backward()
            optimizer.step()
        losses.append(loss.item())
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "losses": losses}
        # Written aside and renamed, so that a kill leaves no half of a file.
        torch.save({**state, "generator": torch.get_rng_state()}, last.with_suffix(".part"))
        os.replace(last.with_suffix(".part"), last)
        print(f"epoch {epoch}: loss {losses[-1]:.4f}", flush=True)
    return {"weights": model.state_dict(), "losses": losses}


@task
def accuracy(weights: dict, points: torch.Tensor, labels: torch.Tensor) -> float:
    model = network()
    model.load_state_dict(weights)
    share = (model(points).argmax(dim=1) == labels).float().mean().item()
    log_metric("accuracy", share)
    return share


@pipeline
def train_and_score(epochs: int = 200):
    """Train a small network, and score it on new points."""
    trained = train_network(*rings(2000, seed=1), epochs)
    return {"accuracy": accuracy(trained["weights"], *rings(500, seed=2)), "loss": trained["losses"][-1]}


if __name__ == "__main__":
    print(train_and_score.task().run().result)
