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
ANYTHING: Choices = [["", ""]]


def required_texts(pattern: str, ignore_case: bool) -> list[list[str]]:
    """Return lists such that a match contains every text of at least one. The pattern is valid."""
    if UNFAMILIAR.search(pattern):
        return [[]]
    outer: list[tuple[Choices, Choices]] = []  # `ended` and `current` of each group that is still open
    ended: Choices = []  # the alternatives before the last `|`
    current = [[""]]
    for token, following in pairwise([*TOKEN.findall(pattern), " "]):
        if token.startswith("("):
            outer.append((ended, current))
            ended = []
            current = [[""]]
        elif token == "|":
            ended += current
            current = [[""]]
        elif token == ")":
            group = ended + current
            ended, current = outer.pop()
            current = _followed_by(current, group, following)
        elif LITERAL.fullmatch(token) and not (ignore_case and FOLDS_PAST_ASCII.match(token[-1])):
            current = _followed_by(current, [[token[-1]]], following)
        else:
            current = _followed_by(current, ANYTHING, following)
    return [[text for text in texts if text] for texts in ended + current]


def _followed_by(current: Choices, part: Choices, following: str) -> Choices:
    """Join each choice of the next part of the pattern onto each choice so far, which this may change."""
    may_be_absent = following[0] in "*?{+"  # `a+{0}` is legal, so even a plus may leave the part out
    if may_be_absent or len(current) * len(part) > CHOICES_MAX:
        part = ANYTHING
    if len(part) > 1:
        current = [texts.copy() for texts in current for _ in part]
    for texts, (adjoining, *others) in zip(current, cycle(part)):
        texts[-1] += adjoining
        texts += others
    return current
