"""Batches and lengths from a training run."""

import json
from pathlib import Path

import pytest
import rnntlab
import torch
from batches import ctc_batch, joiner_batch, rnnt_batch
from rnntlab import adapters
from slipped_losses import joiner, with_slip


@pytest.mark.parametrize(
    ("loss", "batch", "settings"),
    [
        (adapters.rnntlab_rnnt, lambda device: rnnt_batch(device, torch.bfloat16), {"blank": -1}),
        (adapters.rnntlab_ctc, ctc_batch, {}),
        (with_slip(joiner, lambda _: None), joiner_batch, {"activation": "tanh"}),
    ],
)
def test_a_batch_is_verified_and_timed(device, loss, batch, settings):
    tensors = batch(device)
    tensors[0].requires_grad_()
    assert rnntlab.verify(loss, device=device, batch=tensors, **settings)
    (timing,) = rnntlab.bench([loss], device=device, batch=tensors, **settings).timings
    assert (timing["case"]["N"], timing["case"]["V"]) == (3, 7)


def test_a_fault_that_only_a_users_values_show_is_found():
    def mine(scores, *rest, **options):
        return adapters.rnntlab_rnnt(scores.clamp(max=20), *rest, **options)

    scores, *rest = rnnt_batch("cpu")
    assert rnntlab.verify(mine, batch=[scores, *rest], shrink_seconds=0)
    assert not rnntlab.verify(mine, batch=[scores + 19, *rest], shrink_seconds=0)


def test_a_saved_case_keeps_its_type_and_its_settings():
    batch = dict(
        zip(("scores", "labels", "frame_lengths", "label_lengths"), rnnt_batch("cpu", torch.bfloat16), strict=True)
    )
    folder = rnntlab.save_case("steps/7", batch, blank=6)
    (timing,) = rnntlab.bench([adapters.rnntlab_rnnt], case=folder).timings
    assert (timing["case"]["dtype"], int(timing["case"]["blank"])) == ("bf16", 6)
    with pytest.raises(FileExistsError):
        rnntlab.save_case(folder, batch)
    with pytest.raises(ValueError, match="and not logits"):
        rnntlab.save_case("other", batch | {"logits": 0})


@pytest.mark.parametrize("lengths", [[(12, 3), (7, 5)], torch.tensor([[12, 3], [7, 5]])])
def test_a_list_of_lengths_gives_the_shapes(lengths):
    (timing,) = rnntlab.bench([adapters.rnntlab_rnnt], lengths=lengths, V=5).timings
    assert [timing["case"][size] for size in "NTU"] == [2, 12, 6]


def test_lengths_that_are_no_pairs_are_refused():
    with pytest.raises(ValueError, match="expected pairs of whole numbers"):
        rnntlab.verify(adapters.rnntlab_rnnt, lengths=[12, 7])


def test_lengths_may_come_from_an_iterator_and_a_suffix_in_capitals():
    rnntlab.verify(adapters.rnntlab_rnnt, lengths=zip([12, 7], [3, 0], strict=True)).save("RUN.JSON")
    assert {(own["case"]["N"], own["case"]["T"]) for own in json.loads(Path("RUN.JSON").read_text())["results"]} == {
        (2, 12)
    }
