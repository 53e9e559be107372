"""A Python program for the gate to judge by its samples. The gate's rules were not chosen on it.

Its argument is the number of rounds. The variable TOKENIZE is the work in `tokenize`, in percent.
"""

import json
import os
import random
import sys
from collections import Counter


def make_text(words: int) -> str:
    return " ".join(f"w{random.randrange(5000)}" for _ in range(words))


def tokenize(text: str, percent: int) -> list[str]:
    tokens, token = [], ""
    for letter in (text * 2)[: len(text) * percent // 100]:
        if letter == " ":
            tokens.append(token)
            token = ""
        else:
            token += letter.upper()
    return tokens


def rank(tokens: list[str]) -> list[tuple[str, int]]:
    return sorted(Counter(tokens).items(), key=lambda item: (-item[1], item[0]))


def main() -> None:
    for _ in range(int(sys.argv[1])):
        tokens = tokenize(make_text(20_000), int(os.environ.get("TOKENIZE", "100")))
        json.dumps(rank(tokens[:20_000]), indent=1)


if __name__ == "__main__":
    main()
