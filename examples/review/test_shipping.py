import unittest

from src.shipping import shipping


class ShippingTest(unittest.TestCase):
    def test_small_orders_pay(self) -> None:
        self.assertEqual(shipping(10), 5)

    def test_threshold(self) -> None:
        self.assertEqual(shipping(49), 5)
        self.assertEqual(shipping(50), 0)
