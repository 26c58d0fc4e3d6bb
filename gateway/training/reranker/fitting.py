"""Fine-tunes a cross-encoder on token ids that serving's own encoder made. Slow to import."""

import math
import random
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import CrossEncoder
from torch import Tensor, nn
from transformers.utils import logging

from gateway.environment.terminal import with_progress
from gateway.training.reranker.steps import Pair, PairList, epoch_steps
from providers.local.files import SENTENCEPIECE, ModelFiles
from providers.local.inputs import ModelInput
from providers.scheduling.cpu import allowed_cores

RATE_BY_SIZE = 0.036
"""The peak learning rate is this over the model's width and the root of its layers."""
WARM_UP_SHARE = 0.1
BASE_SHARE = 0.3
"""The trained weights are moved this far back to the base's, which lessens overfitting."""
CALIBRATION_PAIRS = 256
STARTING_SPREAD = 1.5
"""The standard deviation of the logits when training starts."""
TOKENS_PER_CPU_PASS = 512
"""Sequences of like length go through the model together, so that little is padding."""
TOKENS_PER_GPU_PASS = 16_384
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")

Weights = dict[str, Tensor]


class Learner:
    """A base model, from which each call of `fit` starts afresh."""

    def __init__(self, base: ModelFiles) -> None:
        quiet: Any = logging
        quiet.set_verbosity_error()
        quiet.disable_progress_bar()
        torch.set_num_threads(max(min(torch.get_num_threads(), int(allowed_cores())), 1))
        # On short texts and a CPU, plain attention is quicker than the fused kernel.
        options = {"dtype": torch.float32, "attn_implementation": "eager"}
        self._files, self._encoder = base, CrossEncoder(str(base.folder), model_kwargs=options)
        self.device = self._encoder.device
        self._model: Any = self._encoder.transformers_model
        self._model.eval()  # No dropout.
        self._model.get_input_embeddings().requires_grad_(False)
        self._parameters = {n: p for n, p in self._model.named_parameters() if p.requires_grad}
        self._base = {name: one.detach().clone() for name, one in self._parameters.items()}
        self._linears = [one for one in self._model.modules() if isinstance(one, nn.Linear)]
        self._bfloat16 = _has_bfloat16(self.device)

    def fit(self, lists: Sequence[PairList], epochs: int, description: str) -> Weights:
        chance = random.Random(0)
        steps = [step for _ in range(epochs) for step in epoch_steps(lists, chance)]
        # Mixed precision. The optimizer has float32 weights, which the model's are copied from.
        weights = {name: one.clone() for name, one in self._base.items()}
        self._load(weights, torch.bfloat16 if self._bfloat16 else torch.float32)
        self._calibrate(weights, [pair for step in steps for one in step for pair in one.pairs])
        start = {name: one.clone() for name, one in weights.items()}
        config = self._model.config
        rate = RATE_BY_SIZE / config.hidden_size / math.sqrt(config.num_hidden_layers)
        optimizer = torch.optim.AdamW(weights.values(), rate, fused=True)
        warm_up = math.ceil(len(steps) * WARM_UP_SHARE)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda done: min((done + 1) / warm_up, 1 - done / len(steps))
        )
        for step in with_progress(steps, description):
            self._model.load_state_dict(weights, strict=False)
            gradients = torch.autograd.grad(self._loss(step), list(self._parameters.values()))
            for weight, gradient in zip(weights.values(), gradients, strict=True):
                weight.grad = gradient.float().contiguous()
            nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            schedule.step()
        return {name: one.lerp(start[name], BASE_SHARE) for name, one in weights.items()}

    def save(self, fits: Sequence[Weights], folder: Path) -> None:
        """Write the model whose weights are the mean of these."""
        mean = {name: torch.stack([one[name] for one in fits]).mean(0) for name in self._base}
        self._load(mean, torch.float32)
        self._encoder.save_pretrained(str(folder), create_model_card=False)
        # The library writes its own reading of the tokenizer's files, which may differ.
        (folder / SENTENCEPIECE).unlink(missing_ok=True)
        for name in [*TOKENIZER_FILES, *[SENTENCEPIECE] * self._files.sentencepiece]:
            if (self._files.folder / name).exists():
                shutil.copyfile(self._files.folder / name, folder / name)

    def _load(self, weights: Weights, precision: torch.dtype) -> None:
        for linear in self._linears:
            linear.to(precision)
        self._model.load_state_dict(weights, strict=False)

    @torch.no_grad()
    def _calibrate(self, weights: Weights, pairs: Sequence[Pair]) -> None:
        """Scale and shift the classifier to suit the targets, which changes no order.

        A base is far too sure of itself on new data. The first steps would undo much else with it.
        """
        logits, targets = self._logits(sample := pairs[:CALIBRATION_PAIRS]), self._targets(sample)
        scale = (STARTING_SPREAD / logits.std()).clamp(max=1)
        *_, weight, bias = weights.values()
        weight *= scale
        bias *= scale
        bias[-1] += torch.logit(targets.mean(), 0.01) - scale * logits.mean()

    def _loss(self, step: Sequence[PairList]) -> Tensor:
        pairs = [pair for one in step for pair in one.pairs]
        sizes = [len(one.pairs) for one in step]
        logits = torch.split(self._logits(pairs), sizes)
        targets = torch.split(self._targets(pairs), sizes)
        losses = torch.stack(list(map(_list_loss, logits, targets)))
        return (losses * losses.new_tensor([one.weight for one in step])).mean()

    def _targets(self, pairs: Sequence[Pair]) -> Tensor:
        return torch.tensor([pair.target for pair in pairs], device=self.device)

    def _logits(self, pairs: Sequence[Pair]) -> Tensor:
        """Each pair's logit, which is that of its best window."""
        windows = [(window, at) for at, pair in enumerate(pairs) for window in pair.windows]
        windows.sort(key=lambda one: -len(one[0].ids))
        room = TOKENS_PER_CPU_PASS if self.device.type == "cpu" else TOKENS_PER_GPU_PASS
        outputs, start = [], 0
        while start < len(windows):
            count = max(room // len(windows[start][0].ids), 1)
            outputs.append(self._forward([window for window, _ in windows[start : start + count]]))
            start += count
        owners = torch.tensor([at for _, at in windows], device=self.device)
        lowest = torch.full([len(pairs)], -math.inf, device=self.device)
        return lowest.scatter_reduce(0, owners, torch.cat(outputs), "amax")

    def _forward(self, longest_first: Sequence[ModelInput]) -> Tensor:
        width = len(longest_first[0].ids)

        def padded(rows: list[list[int]], filler: int = 0) -> Tensor:
            filled = [row + [filler] * (width - len(row)) for row in rows]
            return torch.tensor(filled, device=self.device)

        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16):
            logits: Tensor = self._model(
                input_ids=padded(
                    [one.ids for one in longest_first], self._model.config.pad_token_id
                ),
                token_type_ids=padded([one.types for one in longest_first]),
                attention_mask=padded([[1] * len(one.ids) for one in longest_first]),
            ).logits.float()
        return logits[:, -1] - logits[:, :-1].sum(1)  # Of two classes, the second is "relevant".


def _list_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """RankNet's loss for soft targets, and cross-entropy, which keeps the scores probabilities.

    Each ordered pair counts by the chance that its first is relevant and its second is not.
    """
    chances = targets[:, None] * (1 - targets[None, :])
    pairwise = (chances * nn.functional.softplus(logits[None, :] - logits[:, None])).sum()
    pointwise = nn.functional.binary_cross_entropy_with_logits(logits, targets)
    return pairwise / chances.sum().clamp(min=1e-6) + pointwise


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
