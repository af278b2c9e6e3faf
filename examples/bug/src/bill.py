def split(cents: int, people: int) -> list[int]:
    """Splits a bill as evenly as possible."""
    return [cents // people] * people
