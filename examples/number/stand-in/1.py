def duplicates(words: list[str]) -> list[str]:
    """The words that occur more than once, in the order of their first occurrence."""
    return [word for word in dict.fromkeys(words) if words.count(word) > 1]
