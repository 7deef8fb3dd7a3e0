"""transformers' own speech models, built small."""

import torch
import transformers

_ENCODER = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "subsampling_conv_channels": 4,
    "num_mel_bins": 16,
    "initializer_range": 0.3,
    **dict.fromkeys(("dropout", "layerdrop", "activation_dropout", "attention_dropout"), 0.0),
}
_CONFIGS = {
    "ParakeetForTDT": "ParakeetTDTConfig",
    "ParakeetForRNNT": "ParakeetRNNTConfig",
    "Nemotron3_5AsrForRNNT": "Nemotron3_5AsrConfig",
    "NemotronAsrStreamingForRNNT": "NemotronAsrStreamingConfig",
}


def tiny_transducer(name="ParakeetForTDT", device="cpu"):
    """The model, with no dropout, and the inputs of a step."""
    config = getattr(transformers, _CONFIGS[name])(
        vocab_size=9,
        decoder_hidden_size=12,
        num_decoder_layers=1,
        encoder_config=dict(_ENCODER),
        blank_token_id=8,
        pad_token_id=2,
        initializer_range=0.3,
    )
    padding = 2 if name == "ParakeetForTDT" else 8
    labels = torch.tensor([[1, 3, 4], [5, padding, padding]], device=device)
    inputs = {
        "input_features": torch.randn(2, 64, 16).to(device),
        "attention_mask": (torch.arange(64) < torch.tensor([[64], [41]])).to(device),
        "decoder_input_ids": torch.nn.functional.pad(labels, (1, 0), value=8),
        "labels": labels,
    }
    return getattr(transformers, name)(config).to(device), inputs


def tiny_ctc_model(name, device="cpu"):
    """Likewise, for ParakeetForCTC or a model that takes a waveform."""
    if name == "ParakeetForCTC":
        config = transformers.ParakeetCTCConfig(vocab_size=9, pad_token_id=8, encoder_config=dict(_ENCODER))
        inputs = {
            "input_features": torch.randn(2, 64, 16),
            "attention_mask": torch.arange(64) < torch.tensor([[64], [41]]),
        }
    else:
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        convolutions = {"conv_dim": (8, 8), "conv_stride": (5, 4), "conv_kernel": (10, 4)}
        config = getattr(transformers, name).config_class(vocab_size=9, **sizes, **convolutions)
        inputs = {"input_values": torch.randn(2, 400)}
    padding = 8 if name == "ParakeetForCTC" else -100
    inputs["labels"] = torch.tensor([[1, 3, 3], [5, padding, padding]])
    return getattr(transformers, name)(config).to(device).eval(), {key: own.to(device) for key, own in inputs.items()}


def step_of(model, inputs):
    """The loss and every gradient."""
    model.zero_grad()
    loss = model(**inputs).loss
    loss.backward()
    return [loss.detach(), *(own.grad for own in model.parameters() if own.grad is not None)]
