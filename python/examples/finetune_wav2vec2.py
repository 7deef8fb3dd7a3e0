"""Fine-tunes a new CTC head on wav2vec 2.0 twice, with the fused loss and without, and prints both loss curves.

pip install transformers librosa
python finetune_wav2vec2.py --clip hello.wav "HELLO WORLD" --clip more.wav "MORE SPEECH"
"""

import argparse
import copy
from collections.abc import Iterator
from typing import Any

import librosa
import torch
from rnntlab.torch import count_fused_losses
from rnntlab.transformers import use_fused_loss
from transformers import AutoModelForCTC, AutoProcessor

ENCODER_RATE, HEAD_RATE = 1e-5, 3e-3


def losses_of(model: Any, batches: list[Any], steps: int) -> Iterator[float]:
    """The model stays in evaluation mode, so that dropout cannot make the two runs differ."""
    groups = [{"params": model.base_model.parameters()}, {"params": model.lm_head.parameters(), "lr": HEAD_RATE}]
    optimiser = torch.optim.Adam(groups, lr=ENCODER_RATE)
    for step in range(steps):
        loss = model(**batches[step % len(batches)]).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        yield float(loss.detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clip", nargs=2, action="append", required=True, metavar=("AUDIO", "TRANSCRIPT"))
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="a name on the hub, or a folder")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()

    processor = AutoProcessor.from_pretrained(arguments.model)
    rate = processor.feature_extractor.sampling_rate
    batches = [
        processor(librosa.load(path, sr=rate)[0], text=text, sampling_rate=rate, return_tensors="pt").to(
            arguments.device
        )
        for path, text in arguments.clip
    ]
    plain: Any = AutoModelForCTC.from_pretrained(arguments.model, ctc_loss_reduction="mean").to(arguments.device)
    plain.freeze_feature_encoder()
    torch.manual_seed(0)
    plain.lm_head.reset_parameters()
    switched = use_fused_loss(copy.deepcopy(plain))

    print("step      plain   switched")
    curves = (losses_of(model, batches, arguments.steps) for model in (plain, switched))
    for step, (wanted, got) in enumerate(zip(*curves, strict=True)):
        print(f"{step:4} {wanted:10.5f} {got:10.5f}", flush=True)
    print(f"{count_fused_losses(switched)} of the switched model's {arguments.steps} steps were fused.")


if __name__ == "__main__":
    main()
