"""Fuses a joiner that someone else wrote with its loss, and leaves the joiner's own code to run.

A joiner adds an (N, T, 1, H) tensor to an (N, 1, U, H) one, and everything from there to the loss is large. While a
deferring module runs, that sum is not computed. It is a *deferred tensor*, which has a shape and a type, no memory,
and two descriptions of its values:

- Its *recipe* is the calls that the program made. Replaying them gives what PyTorch would have given.
- Its *form* is the same values as linear(dropout(activation(encoder + predictor)), weight, bias), or as much of that
  as has happened. A form is what `joiner_loss` takes.

A function that has a *rule* turns one deferred tensor into another. Any other function has the tensor computed from
its recipe, and goes on. So a model that we do not understand is slower, and never different. A loss that is handed a
tensor that is still deferred runs `joiner_loss` on its form.

For example, `head(relu(e + p)) / 2` stays deferred through all four calls, and its form has half the head's weight.
`head(layer_norm(e + p))` computes the sum when it reaches `layer_norm`, and is plain PyTorch from there on.

A CTC head is deferred in the same way, from its linear layer on. Its form is what `linear_ctc_loss` takes, and its
rules are in frame_rules.py.
"""
