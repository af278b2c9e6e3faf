def slug(title: str) -> str:
    """Turns a title into the last part of a URL."""
    return title.lower().replace(" ", "-")
