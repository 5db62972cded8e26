def table_of(file_name: str) -> str:
    """orders_2026-03-01.csv goes to the table orders."""
    return file_name.partition("_")[0]
