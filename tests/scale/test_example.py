from pathlib import Path

EXAMPLE = f"{Path(__file__).parents[2]}/examples/wine_sweep.py:sweep_wine_rules"


def test_a_wider_sweep_runs_only_the_new_combinations(project):
    first = project.run(EXAMPLE, "-j", "2")
    assert first.result["accuracy"] > 0.5 and "warning" not in first.stderr
    wider = project.run(EXAMPLE, "--set", "strengths=8,9,10,11")
    assert wider.ran == ["score_rule[0]", "score_rule[1]", "best_rule"]
