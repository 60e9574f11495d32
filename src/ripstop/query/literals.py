"""Finds texts that a match of an RE2 pattern must contain, so that filters and a plain search can go first."""

import re
from itertools import cycle, pairwise

TOKEN = re.compile(r"\(\?(?::|P?<[^>]*>)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\{\d+,?\d*\}|.", re.DOTALL)
# Flags change what letters mean, these escapes swallow the characters after them, and a range may end at a bracket.
UNFAMILIAR = re.compile(r"\(\?[^:P<]|\\[xpPQ\d]|-\[:")
LITERAL = re.compile(r"\\[^\w]|[^\\\[.^$(){*+?]", re.DOTALL)
# Ignoring case, RE2 takes the Kelvin sign for k and the long s for s, while filters fold only ASCII.
FOLDS_PAST_ASCII = re.compile(r"[ksKS]|[^\0-\x7f]")
CHOICES_MAX = 16  # into which its groups may multiply one alternative

Choices = list[list[str]]  # of texts in order, the first and last of which touch the ends of the match


def required_texts(pattern: str, ignore_case: bool) -> list[list[str]]:
    """A match contains every text of at least one of the lists. The pattern is valid."""
    if UNFAMILIAR.search(pattern):
        return [[]]
    outer: list[tuple[Choices, Choices]] = []
    ended: Choices = []
    current = [[""]]
    for token, following in pairwise([*TOKEN.findall(pattern), " "]):
        piece: Choices | None = None
        if token[0] == "(":
            outer.append((ended, current))
            ended, current = [], [[""]]
            continue
        if token == "|":
            ended, current = ended + current, [[""]]
            continue
        if token == ")":
            piece, (ended, current) = ended + current, outer.pop()
        elif LITERAL.fullmatch(token) and not (ignore_case and FOLDS_PAST_ASCII.match(token[-1])):
            piece = [[token[-1]]]
        # `a+{0}` is legal, so even a plus may leave the piece out.
        if not piece or following[0] in "*?{+" or len(current) * len(piece) > CHOICES_MAX:
            piece = [["", ""]]
        if len(piece) > 1:
            current = [texts.copy() for texts in current for _ in piece]
        for texts, more in zip(current, cycle(piece)):
            texts[-1:] = texts[-1] + more[0], *more[1:]
    return [[text for text in texts if text] for texts in ended + current]
