import io

import pandas as pd


def csv_to_table(hook, content: bytes, table_name: str) -> str:
    hook.write_table(table_name, pd.read_csv(io.BytesIO(content)), if_exists="replace")
    return table_name
