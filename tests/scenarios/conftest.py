import importlib
import sys

import pytest

MY_CONFIG = """
import dbnd_like.scenarios as tp
from dbnd_like.scenarios import Config, Frequency, Scope

def train(history):
    return float(history["qty"].mean())

def predict(model, days: int):
    return model * days

def plan(forecast, capacity):
    return min(forecast, capacity)

def spread(*values):
    return max(values) - min(values)

history = Config.configure_data_node("sales_history", "csv", default_path="sales.csv")
model = Config.configure_data_node("model", scope=Scope.CYCLE, name="Trained model", owner="ops")
days = Config.configure_data_node("days", default_data=10)
forecast = Config.configure_data_node("forecast")
capacity = Config.configure_data_node("capacity", "json", scope=Scope.GLOBAL, default_data=100)
orders = Config.configure_data_node("orders", scope=Scope.PIPELINE)
training = Config.configure_task("training", train, history, model)
predicting = Config.configure_task("predicting", predict, [model, days], forecast)
planning = Config.configure_task("planning", plan, [forecast, capacity], orders)
sales = Config.configure_pipeline("sales", [predicting, training])
production = Config.configure_pipeline("production", [planning])
monthly_scenario_cfg = Config.configure_scenario(
    "monthly", [production, sales], frequency=Frequency.MONTHLY, comparators={"forecast": spread}
)
"""


@pytest.fixture(autouse=True)
def _own_modules(project, monkeypatch):
    """Modules of one test's project are not found by the next."""
    monkeypatch.setattr(sys, "path", [str(project.root), *sys.path])
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if hasattr(module, "__dict__") else "").startswith(str(project.root)):
            del sys.modules[name]


@pytest.fixture
def my_config(project):
    project.write("sales.csv", "product,qty\na,2\nb,4\n")
    project.write("my_config.py", MY_CONFIG)
    return importlib.import_module("my_config")


@pytest.fixture
def script(project):
    """Runs code in a new process that has imported nothing of the project, and gives what it printed."""

    def run(code, **options):
        process = project.python("-P", "-c", f"import dbnd_like.scenarios as tp\n{code}", **options)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    return run


@pytest.fixture
def ran():
    return lambda run: [task.name for task in run.tasks if task.status == "succeeded"]


@pytest.fixture
def node():
    """Makes a scenario around one data node, and gives the node."""
    import dbnd_like.scenarios as tp

    def make(*args, **kwargs):
        config = tp.Config.configure_data_node("data", *args, **kwargs)
        task = tp.Config.configure_task("count", len, config, tp.Config.configure_data_node("size"))
        return tp.create_scenario(tp.Config.configure_scenario_from_tasks("one", [task])).data

    return make
