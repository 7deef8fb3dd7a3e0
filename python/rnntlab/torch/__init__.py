"""Transducer and CTC losses for PyTorch. Where torchaudio or PyTorch has the same loss, ours takes its arguments.

They run on the scores' device and the current stream. Costs are float32, or float64 for float64 scores. Labels and
lengths may be int32 or int64, on either device. With `check`, a bad label or length raises an error that is both a
ValueError and a RuntimeError, at the price of one wait for the GPU. Without it, that utterance's cost is NaN and its
gradient is 0.
"""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("rnntlab.torch needs PyTorch: pip install torch") from error

from rnntlab.torch._alignment import Alignment, align
from rnntlab.torch._ctc_loss import CTCLoss, LinearCTCLoss, ctc_loss, linear_ctc_loss
from rnntlab.torch._forced_align import TokenSpans, forced_align, token_spans
from rnntlab.torch._fusing.modules import count_fused_losses, defer_logits, restore
from rnntlab.torch._joiner_loss import JoinerLoss, joiner_loss
from rnntlab.torch._rnnt_loss import RNNTLoss, rnnt_loss
from rnntlab.torch._streaming_aligner import StreamedAlignment, StreamingAligner
from rnntlab.torch._tdt_loss import TDTAlignment, TDTLoss, tdt_align, tdt_loss
from rnntlab.torch._words import format_ctm, word_spans

__all__ = [
    "Alignment",
    "CTCLoss",
    "JoinerLoss",
    "LinearCTCLoss",
    "RNNTLoss",
    "StreamedAlignment",
    "StreamingAligner",
    "TDTAlignment",
    "TDTLoss",
    "TokenSpans",
    "align",
    "count_fused_losses",
    "ctc_loss",
    "defer_logits",
    "forced_align",
    "format_ctm",
    "joiner_loss",
    "linear_ctc_loss",
    "restore",
    "rnnt_loss",
    "tdt_align",
    "tdt_loss",
    "token_spans",
    "word_spans",
]
