"""A pipeline that uses MLflow, scikit-learn and PyTorch. `.ci/beside` installs them and names this file to pytest."""

TASKS = """
    import mlflow
    import torch
    from pandas import DataFrame
    from sklearn.linear_model import LinearRegression

    @task
    def fit(points: DataFrame) -> LinearRegression:
        return LinearRegression().fit(points[["x"]], points.y)

    @task
    def as_network(model: LinearRegression) -> torch.nn.Module:
        torch.manual_seed(0)
        network = torch.nn.Linear(1, 1)
        network.load_state_dict({"weight": torch.tensor(model.coef_[None]), "bias": torch.tensor([model.intercept_])})
        return network

    @task
    def predict(network: torch.nn.Module, x: float) -> float:
        return round(network(torch.tensor([x])).item(), 3)

    @task
    def record(y: float) -> list[float]:
        mlflow.set_tracking_uri("sqlite:///mlflow.db")
        with mlflow.start_run():
            mlflow.log_metric("y", y)
        return sorted(mlflow.search_runs()["metrics.y"])

    @pipeline
    def flow(points: DataFrame, x: float):
        return record(predict(as_network(fit(points)), x))
"""


def test_models_are_reused_and_each_prediction_reaches_mlflow(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    project.tasks(TASKS)
    project.write("points.csv", "x,y\n0,1\n1,3\n2,5\n")
    first = project.run("flow", "--set", "points=points.csv", "--set", "x=3", timeout=280)
    assert (first.result, first.ran) == ([7], ["fit", "as_network", "predict", "record"])
    second = project.run("flow", "--set", "points=points.csv", "--set", "x=4", timeout=280)
    assert (second.result, second.ran) == ([7, 9], ["predict", "record"]), second.reasons
