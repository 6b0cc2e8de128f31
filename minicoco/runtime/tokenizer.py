"""A checkpoint's tokenizer, set up so that text is only ever text."""

from bisect import bisect
from functools import lru_cache

import tokenizers

from minicoco.packing import Example
from minicoco.support.messages import InputError


class Tokenizer:
    """tokenizer_files.py makes one from a model's folder."""

    def __init__(
        self,
        inner: tokenizers.Tokenizer,
        max_length: int,
        first: int,
        ends: list[int],
        mask: int,
        separators: int = 1,
    ) -> None:
        self.inner = inner
        inner.no_padding()  # the file may carry settings of its own
        inner.no_truncation()
        inner.encode_special_tokens = True  # "[MASK]" in a user's text is six characters
        self.size: int = inner.get_vocab_size()
        self.max_length = max_length
        self.first = first  # [CLS], or what a decoder starts from if it is given no text
        self.end = ends[0]  # [SEP], or what a decoder is taught to write when it has finished
        self.other_ends = ends[1:]
        self.mask = mask
        self.between = [self.end] * separators  # parts two texts
        self._ids = lru_cache(2**16)(lambda text: inner.encode(text, add_special_tokens=False).ids)

    @property
    def ends(self) -> list[int]:
        """Some decoders have several end tokens, and any of them stops generation."""
        return [self.end, *self.other_ends]

    def encode(self, text: str) -> list[int]:
        """A piece that continues a text must begin with its space, which BPE makes part of a word."""
        try:
            return list(self._ids(text))
        except TypeError:  # Python keeps an argument's stray bytes as half characters
            raise InputError(f"{text[:40]!a} is not UTF-8 text") from None

    def locate(self, text: str, characters: tuple[int, ...]) -> tuple[list[int], list[int]]:
        """The tokens of `text`, and the index of the token at each of these characters."""
        encoding = self.inner.encode(text, add_special_tokens=False)
        ends = [end for _, end in encoding.offsets]
        return encoding.ids, [min(bisect(ends, character), len(ends) - 1) for character in characters]

    def frame(self, *texts: list[int]) -> Example:
        """The form in which an encoder was pre-trained: "[CLS] text [SEP] text [SEP]".

        The first text starts at index 1, and of several the last is text B."""
        tokens = [self.first, *texts[0]]
        text_b = None
        for text in texts[1:]:
            tokens += self.between
            text_b = len(tokens)
            tokens += text
        return Example([*tokens, self.end], text_b=text_b)

    def room(self, texts: int) -> int:
        """How many tokens fit in a frame of so many texts."""
        return self.max_length - 2 - len(self.between) * (texts - 1)

    def decode(self, tokens: list[int]) -> str:
        return str(self.inner.decode(tokens, skip_special_tokens=False))


def shorten(pieces: list[list[int]], limit: int) -> bool:
    """Cut the ends off the longest pieces, in place, until all fit in `limit`. True if it cut."""
    if sum(map(len, pieces)) <= limit:
        return False
    for piece in pieces:
        del piece[limit:]
    for _ in range(sum(map(len, pieces)) - limit):
        max(pieces, key=len).pop()
    return True
