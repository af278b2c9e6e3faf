import unittest

from src.bill import split


class SplitTest(unittest.TestCase):
    def test_splits_evenly(self) -> None:
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_one_person_pays_everything(self) -> None:
        self.assertEqual(split(900, 1), [900])
