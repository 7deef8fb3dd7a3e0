"""Well-known losses, and ours, with the signature that `verify` and `bench` call."""

import functools
import importlib
import importlib.util
from typing import Any

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab._judging.declaration import declare

__all__ = [
    "k2_pruned",
    "k2_rnnt",
    "k2_simple",
    "nemo_multiblank",
    "nemo_pytorch_tdt",
    "nemo_rnnt",
    "nemo_tdt",
    "rnntlab_ctc",
    "rnntlab_rnnt",
    "rnntlab_tdt",
    "torch_ctc",
    "torchaudio_rnnt",
    "transformers_tdt",
]


def _without_spare_padding(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor
) -> list[Tensor]:
    """For a loss that refuses tensors that are padded past the longest utterance, or are not contiguous."""
    frames, longest = torch.stack([frame_lengths.max(), label_lengths.max()]).tolist()
    if (frames, longest + 1) != scores.shape[1:3]:
        scores, labels = scores[:, :frames, : longest + 1], labels[:, :longest].contiguous()
    return [scores.contiguous(), labels, frame_lengths, label_lengths]


@declare(op="rnnt", input="logits", dtypes=("f32", "f16"), fastemit=False)
def torchaudio_rnnt(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    import torchaudio

    batch = _without_spare_padding(scores, labels, frame_lengths, label_lengths)
    costs: Tensor = torchaudio.functional.rnnt_loss(*batch, blank, reduction="none")
    return costs


@declare(op="ctc", input="logits", zero_infinity=True, int64_indices=True, batch_major=True)
def torch_ctc(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    *,
    blank: int,
    fastemit_lambda: float,
    zero_infinity: bool = False,
) -> Tensor:
    """Through log_softmax, since PyTorch's gradient is right only there."""
    return torch.nn.functional.ctc_loss(
        scores.log_softmax(-1), labels, frame_lengths, label_lengths, blank, "none", zero_infinity
    )


@declare(
    op="tdt",
    input="logits",
    dtypes=("f32", "f16", "bf16"),
    fastemit=False,
    options=("durations", "sigma"),
    optional_inputs="duration_scores",
)
def transformers_tdt(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    duration_scores: Tensor | None,
    *,
    blank: int,
    durations: list[int],
    sigma: float,
    **_: Any,
) -> Tensor:
    from transformers.loss.loss_tdt import tdt_loss

    logits = (
        (scores[..., : -len(durations)], scores[..., -len(durations) :])
        if duration_scores is None
        else (scores, duration_scores)
    )
    costs: Tensor = tdt_loss(*logits, labels, frame_lengths, label_lengths, blank, durations, sigma, "none")
    return costs


def _nemo(module: str, name: str, *tensors: Tensor, **options: Any) -> Tensor:
    scores, *transcripts = _without_spare_padding(*tensors[:4])
    if any(own is not None for own in tensors[4:]):
        raise NotImplementedError("it takes the durations as the last columns of the scores")
    loss = getattr(importlib.import_module(f"nemo.collections.asr.{module}"), name)(reduction=None, **options)
    costs: Tensor = loss.forward(scores, *(own.long() for own in transcripts))
    return costs


_NUMBA = "parts.numba.rnnt_loss.rnnt_pytorch"
_declare_numba = functools.partial(declare, input="logits", fastemit_scales_cost=True, clamp=True)


@_declare_numba(op="rnnt")
def nemo_rnnt(*tensors: Tensor, **options: Any) -> Tensor:
    return _nemo(_NUMBA, "RNNTLossNumba", *tensors, **options)


@_declare_numba(op="rnnt", device="cuda", options=("big_blank_durations", "sigma"))
def nemo_multiblank(*tensors: Tensor, **options: Any) -> Tensor:
    if not options["big_blank_durations"]:
        raise NotImplementedError("it needs big blanks")
    return _nemo(_NUMBA, "MultiblankRNNTLossNumba", *tensors, **options)


@_declare_numba(op="tdt", device="cuda", options=("durations", "sigma"))
def nemo_tdt(*tensors: Tensor, **options: Any) -> Tensor:
    return _nemo(_NUMBA, "TDTLossNumba", *tensors, **options)


@declare(op="tdt", input="logits", device="cuda", fastemit=False, options=("durations", "sigma"))
def nemo_pytorch_tdt(*tensors: Tensor, fastemit_lambda: float, **options: Any) -> Tensor:
    return _nemo("losses.rnnt_pytorch", "TDTLossPytorch", *tensors, **options)


def _k2(
    name: str,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    *,
    blank: int,
    topology: str,
    fastemit_lambda: float,
    **arguments: Any,
) -> Tensor:
    """fast_rnnt is k2's RNN-T code as a package of its own."""
    loss = getattr(importlib.import_module("k2" if importlib.util.find_spec("k2") else "fast_rnnt"), name)
    boundary = torch.nn.functional.pad(torch.stack([label_lengths, frame_lengths], 1).long(), (2, 0))
    costs: Tensor = loss(
        symbols=labels.long(),
        termination_symbol=blank,
        boundary=boundary,
        rnnt_type=topology,
        reduction="none",
        **arguments,
    )
    return costs


_LATTICE = ("topology", "delay_penalty")


@declare(op="rnnt", input="logits", fastemit=False, options=_LATTICE)
def k2_rnnt(scores: Tensor, *transcripts: Tensor, **options: Any) -> Tensor:
    return _k2("rnnt_loss", *transcripts, logits=scores, **options)


@declare(op="simple", fastemit=False, options=(*_LATTICE, "lm_only_scale", "am_only_scale"))
def k2_simple(
    am: Tensor, lm: Tensor, *transcripts: Tensor, lm_only_scale: float, am_only_scale: float, **options: Any
) -> Tensor:
    if not (lm_only_scale or am_only_scale):
        return _k2("rnnt_loss_simple", *transcripts, am=am, lm=lm, **options)
    return _k2(
        "rnnt_loss_smoothed",
        *transcripts,
        am=am,
        lm=lm,
        lm_only_scale=lm_only_scale,
        am_only_scale=am_only_scale,
        **options,
    )


@declare(op="pruned", input="logits", fastemit=False, options=_LATTICE)
def k2_pruned(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, ranges: Tensor, **options: Any
) -> Tensor:
    return _k2("rnnt_loss_pruned", labels, frame_lengths, label_lengths, logits=scores, ranges=ranges.long(), **options)


_declare_ours = functools.partial(
    declare,
    input="logits",
    dtypes=("f32", "f16", "bf16"),
    deterministic=True,
    survives_hostile_input=True,
    zero_infinity=True,
    int64_indices=True,
    unaligned_scores=True,
)


@_declare_ours(op="rnnt", clamp=True, inplace=True, options=(*_LATTICE, "hat", "big_blank_durations", "sigma"))
def rnntlab_rnnt(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, **options: Any
) -> Tensor:
    return rnntlab.torch.rnnt_loss(
        scores, labels, frame_lengths, label_lengths, blank, reduction="none", check=False, **options
    )


@_declare_ours(
    op="tdt",
    clamp=True,
    inplace=True,
    options=("durations", "sigma", "delay_penalty"),
    optional_inputs="duration_scores",
)
def rnntlab_tdt(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    duration_scores: Tensor | None,
    **options: Any,
) -> Tensor:
    return rnntlab.torch.tdt_loss(
        scores,
        labels,
        frame_lengths,
        label_lengths,
        duration_logits=duration_scores,
        reduction="none",
        check=False,
        **options,
    )


@_declare_ours(op="ctc", norm_by_times=True, batch_major=True)
def rnntlab_ctc(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    *,
    blank: int,
    fastemit_lambda: float,
    **options: Any,
) -> Tensor:
    return rnntlab.torch.ctc_loss(
        scores, labels, frame_lengths, label_lengths, blank, "none", from_logits=True, check=False, **options
    )
