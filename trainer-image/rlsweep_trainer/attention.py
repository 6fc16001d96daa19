"""GTrXL, a gated transformer with memory, as an RLModule.

Each step attends to itself and to the `memory_tau` steps before it. The window slides with the step
even inside a training sequence, so the learner scores the same policy that collected the data.
"""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchMultiCategorical,
)
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

OPTIONS: dict[str, int] = {
    "num_transformer_units": 1,
    "attn_dim": 64,
    "num_heads": 2,
    "head_dim": 32,
    "memory_tau": 50,
    "ff_hidden_dim": 32,
    "max_seq_len": 50,
}

# Starts every gate nearly shut, so that a fresh network is close to a memoryless policy, which is
# what keeps a transformer stable under RL.
_GATE_BIAS = 2.0

Batch = dict[str, Any]
State = dict[str, Tensor]


def _read_options(model_config: Mapping[str, Any]) -> dict[str, int]:
    options = {name: model_config.get(name, default) for name, default in OPTIONS.items()}
    for name, value in options.items():
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"model_config.{name} of GTrXL must be an integer of at least 1, not {value!r}")
    return {name: int(value) for name, value in options.items()}


class _Embedding(nn.Module):
    """Turns observations [batch, time, ...] into vectors [batch, time, dim]."""

    def __init__(self, space: Space[Any] | None, dim: int) -> None:
        super().__init__()
        # One (component, value) pair for each entry of the one-hot encoding.
        categories: list[tuple[int, int]] = []
        if isinstance(space, Discrete | MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
            for component, (start, size) in enumerate(zip(np.ravel(space.start), sizes, strict=True)):
                categories += [(component, value) for value in range(start, start + size)]
        elif not isinstance(space, Box | MultiBinary):
            raise ValueError(
                f"GTrXL cannot observe {space}: use Box, Discrete, MultiDiscrete or MultiBinary, "
                "or wrap the env in gymnasium.wrappers.FlattenObservation"
            )
        self.width = math.prod(space.shape or ())
        self.one_hot = bool(categories)
        self.categories: Tensor
        self.register_buffer("categories", torch.tensor(categories, dtype=torch.long), persistent=False)
        self.linear = nn.Linear(len(categories) or self.width, dim)

    def forward(self, observations: Tensor) -> Tensor:
        flat = observations.reshape(-1, observations.shape[1], self.width)
        if self.one_hot:
            flat = flat.long().index_select(2, self.categories[:, 0]) == self.categories[:, 1]
        return self.linear(flat.float())


class _Gate(nn.Module):
    """A GRU-style gate, in place of a residual connection."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.switches = nn.Linear(2 * dim, 2 * dim, bias=False)
        self.candidate = nn.Linear(2 * dim, dim, bias=False)

    def forward(self, stream: Tensor, branch: Tensor) -> Tensor:
        reset, update = self.switches(torch.cat([stream, branch], -1)).chunk(2, -1)
        candidate = torch.tanh(self.candidate(torch.cat([torch.sigmoid(reset) * stream, branch], -1)))
        return stream + torch.sigmoid(update - _GATE_BIAS) * (candidate - stream)


class _Attention(nn.Module):
    """Multi-head attention that scores a key by its content and by how many steps back it lies."""

    def __init__(self, dim: int, num_heads: int, head_dim: int, memory_tau: int) -> None:
        super().__init__()
        self.num_heads, self.head_dim, self.memory_tau = num_heads, head_dim, memory_tau
        self.query = nn.Linear(dim, num_heads * head_dim, bias=False)
        self.key_value = nn.Linear(dim, 2 * num_heads * head_dim, bias=False)
        self.output = nn.Linear(num_heads * head_dim, dim, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(num_heads, 1, head_dim))
        self.distance_bias = nn.Parameter(torch.zeros(num_heads, 1, head_dim))
        # The window bounds the distances, so each has a learned key and no sinusoids are needed.
        self.distance_keys = nn.Parameter(torch.randn(num_heads, head_dim, memory_tau + 1))

    def forward(self, context: Tensor, distance: Tensor, hidden: Tensor) -> Tensor:
        """`context` is the memory followed by the new steps; only the new steps produce queries."""
        query = self._split_heads(self.query(context[:, self.memory_tau :]))
        key, value = map(self._split_heads, self.key_value(context).chunk(2, -1))
        by_content = (query + self.content_bias) @ key.transpose(2, 3)
        by_distance = ((query + self.distance_bias) @ self.distance_keys).gather(
            3, distance.expand_as(by_content)
        )
        scores = (by_content + by_distance) / math.sqrt(self.head_dim)
        weights = scores.masked_fill(hidden, -math.inf).softmax(-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2))

    def _split_heads(self, steps: Tensor) -> Tensor:
        return steps.reshape(-1, steps.shape[1], self.num_heads, self.head_dim).transpose(1, 2)


class _Unit(nn.Module):
    """Gated attention, then a gated feed-forward layer; only the branches are normalised."""

    def __init__(self, options: Mapping[str, int]) -> None:
        super().__init__()
        dim, hidden_dim = options["attn_dim"], options["ff_hidden_dim"]
        self.memory_tau = options["memory_tau"]
        self.norm = nn.LayerNorm(dim)
        self.attention = _Attention(dim, options["num_heads"], options["head_dim"], self.memory_tau)
        self.attention_gate = _Gate(dim)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, dim)
        )
        self.feed_forward_gate = _Gate(dim)

    def forward(self, context: Tensor, distance: Tensor, hidden: Tensor) -> Tensor:
        attended = self.attention(self.norm(context), distance, hidden)
        steps = self.attention_gate(context[:, self.memory_tau :], attended.relu())
        return self.feed_forward_gate(steps, self.feed_forward(steps).relu())


class _Transformer(nn.Module):
    def __init__(self, space: Space[Any] | None, options: Mapping[str, int]) -> None:
        super().__init__()
        self.memory_tau = options["memory_tau"]
        self.embedding = _Embedding(space, options["attn_dim"])
        self.units = nn.ModuleList(_Unit(options) for _ in range(options["num_transformer_units"]))

    def forward(self, observations: Tensor, state: State) -> tuple[Tensor, State]:
        steps = self.embedding(observations)
        filled = torch.cat([state["filled"], torch.ones_like(steps[:, :, 0])], 1)

        position = torch.arange(filled.shape[1], device=steps.device)
        distance = position[self.memory_tau :, None] - position
        hidden = (distance < 0) | (distance > self.memory_tau) | (filled[:, None, None] == 0)
        distance = distance.clamp(0, self.memory_tau)

        memories = []
        for index, unit in enumerate(self.units):
            context = torch.cat([state["memory"][:, index], steps], 1)
            memories.append(context[:, -self.memory_tau :].detach())
            steps = unit(context, distance, hidden)
        return steps, {"memory": torch.stack(memories, 1), "filled": filled[:, -self.memory_tau :]}


class _GaussianHead(nn.Module):
    """Means from the features, and a standard deviation that does not depend on them."""

    def __init__(self, mean: nn.Linear) -> None:
        super().__init__()
        self.mean = mean
        self.log_std = nn.Parameter(torch.zeros(mean.out_features))

    def forward(self, features: Tensor) -> Tensor:
        mean = self.mean(features)
        return torch.cat([mean, self.log_std.expand_as(mean)], -1)


def _policy_head(space: Space[Any] | None, dim: int) -> tuple[nn.Module, type]:
    """The head for an action space, and the distribution that its outputs parametrise."""
    if isinstance(space, Discrete):
        return nn.Linear(dim, int(space.n)), TorchCategorical
    if isinstance(space, MultiDiscrete) and len(space.shape) == 1:
        sizes = space.nvec.tolist()
        return nn.Linear(dim, sum(sizes)), TorchMultiCategorical.get_partial_dist_cls(input_lens=sizes)
    if isinstance(space, Box) and len(space.shape) == 1:
        return _GaussianHead(nn.Linear(dim, space.shape[0])), TorchDiagGaussian
    raise ValueError(f"GTrXL cannot act in {space}: use Discrete, or a MultiDiscrete or Box of one dimension")


class GTrXL(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI):
    """A policy and a value function on one gated transformer, for PPO, APPO and IMPALA.

    The state is `memory`, each unit's last `memory_tau` inputs, and `filled`, which marks the slots
    that this episode has written.
    """

    model_config: dict[str, Any]

    def setup(self) -> None:
        given = dict(self.model_config or {})
        options = _read_options(given)
        # RLlib's connectors read max_seq_len from here, and have no default of their own.
        self.model_config = given | options
        self.transformer = _Transformer(self.observation_space, options)
        self.policy_head, self.action_dist_cls = _policy_head(self.action_space, options["attn_dim"])
        self.value_head = nn.Linear(options["attn_dim"], 1)

    def get_initial_state(self) -> dict[str, np.ndarray]:
        units, tau, dim = (self.model_config[n] for n in ("num_transformer_units", "memory_tau", "attn_dim"))
        return {"memory": np.zeros((units, tau, dim), np.float32), "filled": np.zeros(tau, np.float32)}

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        features, state = self.transformer(batch[Columns.OBS], batch[Columns.STATE_IN])
        return {Columns.ACTION_DIST_INPUTS: self.policy_head(features), Columns.STATE_OUT: state}

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        features, _ = self.transformer(batch[Columns.OBS], batch[Columns.STATE_IN])
        return {Columns.ACTION_DIST_INPUTS: self.policy_head(features), Columns.EMBEDDINGS: features}

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        if embeddings is None:
            embeddings, _ = self.transformer(batch[Columns.OBS], batch[Columns.STATE_IN])
        return self.value_head(embeddings).squeeze(-1)

    def make_target_networks(self) -> None:
        self.target_transformer = copy.deepcopy(self.transformer).requires_grad_(False)
        self.target_policy_head = copy.deepcopy(self.policy_head).requires_grad_(False)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.transformer, self.target_transformer), (self.policy_head, self.target_policy_head)]

    def forward_target(self, batch: Batch) -> Batch:
        features, _ = self.target_transformer(batch[Columns.OBS], batch[Columns.STATE_IN])
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.target_policy_head(features)}
