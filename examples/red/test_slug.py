import unittest

from src.slug import slug


class SlugTest(unittest.TestCase):
    def test_joins_words(self) -> None:
        self.assertEqual(slug("Hello World"), "hello-world")

    def test_drops_punctuation(self) -> None:
        self.assertEqual(slug("Hello, World!"), "hello-world")
