import json
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from playground import Playground
from rlsweep.planning.samplers.space import Space
from rlsweep.planning.search_checks import search_problem
from sweeps import grid

RANDOM = {"algorithm": "Random"}
LR = {"name": "lr", "float": {"min": 1e-5, "max": 1e-1, "log": True}}


@st.composite
def finite_spaces(draw):
    parameters = []
    for at in range(draw(st.integers(0, 4))):
        kinds = [{"values": [0, 1.0, True, 1]}, {"int": {"min": 0, "max": 1}}]
        kinds += [{"float": {"min": 0, "max": 1.2, "step": 0.5}}, {"int": {"min": 1, "max": 2, "log": True}}]
        parameter = {"name": f"p{at}", **draw(st.sampled_from(kinds))}
        if at and draw(st.booleans()):
            parameter["when"] = {"parameter": f"p{draw(st.integers(0, at - 1))}", "values": [1, 7]}
        parameters.append(parameter)
    return parameters


def test_a_grid_runs_in_order_with_the_last_fastest():
    points = Playground(parameters=grid(b=[2, 1], a=["x", None])).run_all()
    assert [(p["b"], p["a"]) for p in points] == [(2, "x"), (2, None), (1, "x"), (1, None)]


def test_steps_are_exact_decimals():
    stepped = [{"name": "x", "float": {"min": 0.1, "max": 0.4, "step": 0.1}}]
    points = Playground(parameters=stepped, search={"algorithm": "Grid"}).run_all()
    assert [p["x"] for p in points] == [0.1, 0.2, 0.3, 0.4]


@given(finite_spaces(), st.sampled_from(["Grid", "Random"]), st.integers(1, 5))
def test_each_point_runs_once_and_an_exhausted_space_ends_the_sweep(parameters, algorithm, parallelism):
    game = Playground(
        parameters=parameters, search={"algorithm": algorithm}, maxTrials=99, parallelism=parallelism
    )
    points = [json.dumps(point, sort_keys=True) for point in game.run_all()]
    space = Space(game.sweep.spec.parameters)
    assert sorted(points) == sorted({json.dumps(point, sort_keys=True) for point in space.grid()})
    assert (game.status.phase, game.status.done) == ("Succeeded", f"{space.size}/{space.size}")


def test_a_seed_fixes_the_search_whatever_the_parallelism():
    def run(seed, parallelism):
        game = Playground(parameters=[LR], search={"seed": seed}, maxTrials=20, parallelism=parallelism)
        return game.run_all(), [game[index].spec.seed for index in range(20)]

    points, seeds = run(1, 1)
    assert (points, seeds) == run(1, 7)
    assert points != run(2, 1)[0]
    assert len(set(seeds)) == 20


def test_log_ranges_are_even_in_the_logarithm():
    values = [point["lr"] for point in Playground(parameters=[LR], maxTrials=400).run_all()]
    assert 1e-5 <= min(values) < max(values) <= 1e-1
    assert 170 < sum(value < 1e-3 for value in values) < 230


def test_a_grid_of_a_trillion_points_costs_no_memory():
    huge = grid(**{f"p{n}": range(10) for n in range(12)})
    Playground(parameters=huge[:1]).run_all()
    tracemalloc.start()
    game = Playground(parameters=huge, maxTrials=3)
    points = game.run_all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [point["p11"] for point in points] == [0, 1, 2]
    assert peak < 1_000_000
    assert "1,000,000,000,000 points" in search_problem(Playground(parameters=huge).sweep.spec)


def test_an_edit_from_one_to_true_is_a_new_value():
    game = Playground(parameters=grid(x=[1]))
    game.run_all()
    game.edit(parameters=grid(x=[True]))
    assert json.dumps(game.run_all()) == '[{"x": 1}, {"x": true}]'
