import unittest

from src.duplicates import duplicates


class DuplicatesTest(unittest.TestCase):
    def test_keeps_the_order_of_first_occurrence(self) -> None:
        self.assertEqual(duplicates(["b", "a", "c", "a", "b", "b"]), ["b", "a"])
