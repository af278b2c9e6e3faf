import sqlite3
import unittest

from src.totals import totals


class TotalsTest(unittest.TestCase):
    def test_adds_up_each_customer(self) -> None:
        db = sqlite3.connect(":memory:")
        self.addCleanup(db.close)
        db.execute("create table orders (customer, cents)")
        db.execute("insert into orders values ('Ann', 100), ('Bo', 50), ('Ann', 20)")
        self.assertEqual(totals(db), {"Ann": 120, "Bo": 50})
