def duplicates(words: list[str]) -> list[str]:
    """The words that occur more than once, in the order of their first occurrence."""
    found: list[str] = []
    for word in words:
        if words.count(word) > 1 and word not in found:
            found.append(word)
    return found
