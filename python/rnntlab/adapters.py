"""Well-known losses, and ours, with the signature that `verify` and `bench` call."""

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab._declaration import declare

__all__ = ["rnntlab_ctc", "rnntlab_rnnt", "torch_ctc", "torchaudio_rnnt"]


@declare(op="rnnt", input="logits", dtypes=("f32", "f16"), fastemit=False)
def torchaudio_rnnt(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    import torchaudio

    # It refuses tensors that are padded past the longest utterance.
    frames, longest = torch.stack([frame_lengths.max(), label_lengths.max()]).tolist()
    if (frames, longest + 1) != scores.shape[1:3]:
        scores, labels = scores[:, :frames, : longest + 1].contiguous(), labels[:, :longest].contiguous()
    costs: Tensor = torchaudio.functional.rnnt_loss(
        scores, labels, frame_lengths, label_lengths, blank, reduction="none"
    )
    return costs


@declare(op="ctc", input="logits")
def torch_ctc(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    """Through log_softmax, since PyTorch's gradient is right only there."""
    return torch.nn.functional.ctc_loss(scores.log_softmax(-1), labels, frame_lengths, label_lengths, blank, "none")


@declare(op="rnnt", input="logits", dtypes=("f32", "f16", "bf16"), deterministic=True)
def rnntlab_rnnt(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    return rnntlab.torch.rnnt_loss(
        scores,
        labels,
        frame_lengths,
        label_lengths,
        blank,
        reduction="none",
        fastemit_lambda=fastemit_lambda,
        check=False,
    )


@declare(op="ctc", input="logits", dtypes=("f32", "f16", "bf16"), deterministic=True)
def rnntlab_ctc(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    return rnntlab.torch.ctc_loss(
        scores, labels, frame_lengths, label_lengths, blank, "none", from_logits=True, check=False
    )
