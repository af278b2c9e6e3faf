from collections import Counter


def duplicates(words: list[str]) -> list[str]:
    """The words that occur more than once, in the order of their first occurrence."""
    return [word for word, times in Counter(words).items() if times > 1]
