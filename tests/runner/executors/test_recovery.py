def test_checkpoints_failed_items_picks_and_until(load, anywhere):
    tasks = load("""
    from dbnd_like import checkpoint_dir
    from dbnd_like.flow_control import failures

    @task(retries=1)
    def train(n: int) -> dict:
        note = checkpoint_dir() / "note"
        if not note.exists():
            note.write_text("noted")
            raise OSError("interrupted")
        return {"score": 6 // n, "note": note.read_text()}

    @task
    def report(scores: list[int], failed: list) -> str:
        return f"{scores} {[(one.position, one.arguments) for one in failed]}"

    @pipeline
    def trainings():
        scores = train(branch([1, 0, 2]))["score"]
        return report(gather(scores, skip_failed=True), failures(scores)), train(3, task_name="later")
    """)
    run = tasks.trainings.task().run(until="report", **anywhere)
    assert run.result == "[6, 3] [(1, {'n': 0})]"
    again = tasks.trainings.task().run(until="report", **anywhere)
    assert [one.status for one in again.tasks] == ["reused", "failed", "reused", "reused"]
