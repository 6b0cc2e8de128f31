"""GPT-2's last matrix product, made safe for 16-bit numbers.

GPT-2's last LayerNorm multiplies a few *loud* dimensions by up to 17, which takes them past 200.
Every token's embedding has nearly the same value in those dimensions, so they add about -100 to
every logit. The softmax ignores what all logits share. But near 100, bf16 counts in steps of 0.5,
and so rounds away the differences that matter. BERT and RoBERTa have no such trouble.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

LOUD = 16  # how many dimensions get this care; in GPT-2, six of them do nearly all the harm


def token_scores(x: Tensor, embeddings: Tensor, gain: Tensor) -> Tensor:
    """`F.linear(x, embeddings)`, as far as a softmax can tell. `gain` is the weight of x's LayerNorm."""
    if not torch.is_autocast_enabled(x.device.type):
        return F.linear(x, embeddings)
    # The weights pick the dimensions, not x, so that no row depends on the rest of its batch.
    loud = gain.detach().abs().topk(min(LOUD, len(gain))).indices
    if torch.is_grad_enabled():
        return _centred(x, embeddings, loud)
    return _split(x, embeddings, loud)


def _centred(x: Tensor, embeddings: Tensor, loud: Tensor) -> Tensor:
    """Take out what all embeddings share before they are rounded, which moves all of a row's logits alike.

    This suits training, which has to round the embeddings anew at each step anyway."""
    shared = embeddings.detach()[:, loud].mean(0)  # (V, LOUD) -> (LOUD,)
    shift = embeddings.new_zeros(embeddings.size(1)).index_copy(0, loud, shared)  # (D,)
    return F.linear(x, embeddings - shift)


def _split(x: Tensor, embeddings: Tensor, loud: Tensor) -> Tensor:
    """Multiply the loud dimensions in fp32, and the others in 16 bits.

    This suits generation. Autocast rounds the embeddings just once for all the tokens, and logits in
    fp32 rarely tie. Its backward pass would be slower, though."""
    rows = x.reshape(-1, x.size(-1))  # (N, D)
    logits = F.linear(rows.index_fill(1, loud, 0), embeddings).float()  # (N, V)
    with torch.autocast(x.device.type, enabled=False):
        logits.addmm_(rows[:, loud].float(), embeddings[:, loud].T)
    return logits.view(*x.shape[:-1], len(embeddings))
