from sqlite3 import Connection


def totals(db: Connection) -> dict[str, int]:
    """What each customer has spent."""
    names = [name for (name,) in db.execute("select distinct customer from orders")]
    query = "select sum(cents) from orders where customer = ?"
    return {name: db.execute(query, [name]).fetchone()[0] for name in names}
