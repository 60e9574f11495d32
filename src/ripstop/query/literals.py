"""Finds texts that a match of an RE2 pattern must contain, so that filters and a plain search can go first."""

import re

TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\{\d+,?\d*\}|.", re.DOTALL)
# Flags change what letters mean, and these escapes swallow the characters after them.
UNFAMILIAR = re.compile(r"\(\?[^:P<]|\\[xpPQ\d]")
LITERAL = re.compile(r"\\[^\w]|[^\\\[.^$(){*+?]", re.DOTALL)
# Ignoring case, RE2 takes the Kelvin sign for k and the long s for s, while filters fold only ASCII.
FOLDS_PAST_ASCII = re.compile(r"[ksKS]|[^\0-\x7f]")


def required_texts(pattern: str, ignore_case: bool) -> list[list[str]]:
    """A match contains every text of at least one of the lists. The pattern is valid."""
    if UNFAMILIAR.search(pattern):
        return [[]]
    branches, depth = [[""]], 0
    for token in TOKEN.findall(pattern):
        texts = branches[-1]
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            branches.append([""])
        elif not depth and LITERAL.fullmatch(token) and not (ignore_case and FOLDS_PAST_ASCII.match(token[-1])):
            texts[-1] += token[-1]
        else:
            if token[0] in "*?{+":  # `a+{0}` is legal, so even a plus may leave the character out
                texts[-1] = texts[-1][:-1]
            texts.append("")
    return [[text for text in texts if text] for texts in branches]
