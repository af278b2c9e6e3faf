import sqlite3

from src.totals import totals

db = sqlite3.connect(":memory:")
db.execute("create table orders (customer, cents)")
db.executemany("insert into orders values (?, 100)", [[f"customer{n % 20}"] for n in range(60)])
queries: list[str] = []
db.set_trace_callback(queries.append)
totals(db)
print(f"queries: {len(queries)}")
