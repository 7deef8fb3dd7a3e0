"""The losses as their pages define them, in float64 PyTorch and a node at a time. They share no code with ours."""

import functools
import math

import torch

NEVER = torch.tensor(-math.inf, dtype=torch.float64)


def log_sum(terms):
    """Autograd gives NaN for a sum that has only -inf in it."""
    terms = [own for own in terms if own != -math.inf]
    return torch.stack(terms).logsumexp(0) if terms else NEVER


def log_softmax(scores):
    is_masked = (scores == -math.inf).all(-1, keepdim=True)
    return scores.masked_fill(is_masked, 0).log_softmax(-1).masked_fill(is_masked, -math.inf)


def transducer_cost(
    tokens,
    labels,
    blank,
    topology="regular",
    big_blank_durations=(),
    durations=(),
    of_durations=None,
    sigma=0,
    delay_penalty=0,
    fastemit_lambda=0,
):
    """`tokens` is one utterance's log-probs, (frames, labels + 1, V)."""
    frames = len(tokens)

    def arcs(t, u):
        """Each has its frames, its labels, its log-prob, and whether it may end a path."""
        blanks = [(1, blank)] + [(d, blank - 1 - i) for i, d in enumerate(big_blank_durations)]
        if durations:
            yield from ((d, 0, tokens[t, u, blank] + of_durations[t, u, i], True) for i, d in enumerate(durations) if d)
        else:
            yield from ((d, 0, tokens[t, u, v], True) for d, v in blanks)
        if u == len(labels):
            return
        label = tokens[t, u, labels[u]]
        if label.isfinite():
            label = label + fastemit_lambda * (label - label.detach()) + delay_penalty * ((frames - 1) / 2 - t)
        if durations:
            yield from ((d, 1, label + of_durations[t, u, i], False) for i, d in enumerate(durations))
        else:
            label = label + tokens[t, u + 1, blank] if topology == "constrained" else label
            yield int(topology != "regular"), 1, label, topology != "regular"

    @functools.cache
    def onward(t, u):
        terms = []
        for d, emitted, log_prob, may_end in arcs(t, u):
            if t + d < frames:
                terms.append(log_prob - sigma + onward(t + d, u + emitted))
            elif t + d == frames and u + emitted == len(labels) and may_end:
                terms.append(log_prob - sigma)
        return log_sum(terms)

    return -onward(0, 0)


def transducer_loss(scores, labels, frames, counts, blank, from_logits=True, hat=False, ranges=None, **options):
    costs = []
    for n, (length, count) in enumerate(zip(frames, counts, strict=True)):
        own = scores[n, :length, : count + 1]
        tokens, of_durations = own.tensor_split([own.shape[-1] - len(options.get("durations", ()))], -1)
        if hat:
            is_blank = torch.arange(tokens.shape[-1]) == blank
            gate, others = tokens[..., blank, None], log_softmax(tokens.masked_fill(is_blank, -math.inf))
            logsigmoid = torch.nn.functional.logsigmoid
            tokens = torch.where(is_blank, logsigmoid(gate), others + logsigmoid(-gate))
        elif from_logits:
            tokens, of_durations = log_softmax(tokens), log_softmax(of_durations)
        if ranges is not None:
            is_kept = (ranges[n, :length, :, None] == torch.arange(count + 1)).any(1)
            tokens = tokens.masked_fill(~is_kept[..., None], -math.inf)
        costs.append(transducer_cost(tokens, labels[n][:count], blank, of_durations=of_durations, **options))
    return torch.stack(costs)


def joiner_loss(encoder, predictor, weight, bias, labels, frames, counts, activation, **options):
    costs = []
    for n, (length, count) in enumerate(zip(frames, counts, strict=True)):
        sums = encoder[n, :length, None] + predictor[n, : count + 1]
        hidden = sums if activation == "identity" else getattr(torch.nn.functional, activation)(sums)
        logits = (hidden[..., None, :] * weight).sum(-1) + bias
        own = options | {"ranges": options["ranges"][n, None]} if "ranges" in options else options
        cost = transducer_loss(logits[None], labels[n, None], [length], [count], **own)
        costs.append(cost + math.nan if logits.log_softmax(-1).isnan().any() else cost)
    return torch.cat(costs)


def smoothed_loss(lm, am, labels, frames, counts, blank, lm_only_scale, am_only_scale, **options):
    costs = []
    for n, (length, count) in enumerate(zip(frames, counts, strict=True)):
        own_am, own_lm = am[n, :length, None], lm[n, : count + 1]
        terms = [(1 - lm_only_scale - am_only_scale, own_am + own_lm), (lm_only_scale, own_lm)]
        if am_only_scale:
            terms.append((am_only_scale, own_am + (log_softmax(lm).exp().mean((0, 1)) + 1e-300).log()))
        log_probs = sum(scale * log_softmax(logits) for scale, logits in terms if scale)
        costs.append(transducer_cost(log_probs.expand(length, count + 1, -1), labels[n][:count], blank, **options))
    return torch.stack(costs)


def ctc_loss(scores, labels, frames, counts, blank, from_logits):
    costs = []
    for n, (length, count) in enumerate(zip(frames, counts, strict=True)):
        states = [blank] + [v for label in labels[n][:count].tolist() for v in (label, blank)]
        reached = [NEVER.new_zeros(())] + [NEVER] * (len(states) - 1)
        for row in log_softmax(scores[:length, n]) if from_logits else scores[:length, n]:
            skips = [s > 1 and states[s] != states[s - 2] for s in range(len(states))]
            reached = [log_sum(reached[max(s - 1 - skips[s], 0) : s + 1]) + row[v] for s, v in enumerate(states)]
        costs.append(-log_sum(reached[-2:]))
    return torch.stack(costs)
