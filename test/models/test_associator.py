import numpy as np
import pytest
import torch

from rat_core.runtime.backend import open_backend
from rat_core.runtime.networks import load_network
from rat_core.simulation.clips import simulate_clip
from rat_core.tracking.learned.associator import open_associator_model
from rat_core.training.examples import join
from rat_core.training.objective import LossWeights, losses
from rat_core.training.rollout import roll_out


@pytest.fixture(scope="module")
def stored():
    return open_associator_model(None)


@pytest.fixture(scope="module")
def examples(stored):
    return roll_out(simulate_clip(4, "stage"), stored, np.random.default_rng(0))


def tensors(graph):
    return [torch.as_tensor(a.astype(np.float32) if a.dtype == np.float16 else a) for a in graph]


def test_onnx_runtime_matches_pytorch_and_joined_frames_stay_apart(stored, examples):
    network, backend = load_network(stored), open_backend("cpu", stored)
    with torch.no_grad():
        joined = network(*tensors(join(examples[5:15]).graph))
    apart = [backend.run([each.numpy() for each in tensors(e.graph)]) for e in examples[5:15]]
    for expected, parts in zip(joined, zip(*apart, strict=True), strict=True):
        assert np.concatenate(parts) == pytest.approx(expected.numpy(), abs=1e-4)


def test_a_token_attends_to_its_neighbours_and_to_no_others(stored, examples):
    network = load_network(stored)
    tokens, neighbours, relations, *_ = tensors(join(examples[5:15]).graph)
    token = int((neighbours != torch.arange(len(tokens))[:, None]).sum(dim=1).argmax())
    embedded = network.embed(tokens).detach().requires_grad_()
    network.align(embedded, embedded[neighbours], relations)[token, 0].backward()
    felt = embedded.grad.abs().sum(dim=1).nonzero().flatten().tolist()
    assert len(felt) > 2 and set(felt) == {token, *neighbours[token].tolist()}


@pytest.mark.parametrize("term", ["temporal", "spatial"])
def test_the_contrastive_losses_train_the_encoder_alone(stored, examples, term):
    network = load_network(stored)
    losses(network, join(examples[:60]), LossWeights())[term].backward()
    assert network.encoder.query.weight.grad.abs().sum() > 0
    assert network.fuse[0].weight.grad is None
