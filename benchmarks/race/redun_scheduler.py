import logging
import os

from redun import Scheduler
from redun.config import Config


def run(expression):
    os.makedirs("state", exist_ok=True)
    logging.getLogger("redun").setLevel(logging.ERROR)
    backend = {"db_uri": "sqlite:///state/redun.db", "value_store_path": os.path.abspath("state/values")}
    scheduler = Scheduler(config=Config({"backend": backend}))
    scheduler.load()
    return scheduler.run(expression)
