from search_sweeps import (
    FLAGSHIP,
    POPULATION,
    TASKS,
    ZIGZAG,
    check_flagship,
    check_population,
    check_tasks,
    check_zigzag,
)


def test_tpe_with_pruning_and_confirmation_beside_pbt(tenant):
    tenant.submit("flagship", **FLAGSHIP)
    tenant.submit("population", **POPULATION)
    check_flagship(tenant.result("flagship"), tenant.trials("flagship"), tenant.folder)
    check_population(tenant.result("population"), tenant.trials("population"))
    assert "RoundEnded" not in [event["reason"] for event in tenant.events()]


def test_gp_over_tasks_with_a_constraint_beside_one_that_nothing_meets(tenant):
    tenant.submit("tasks", **TASKS)
    tenant.submit("impossible", **TASKS | {"constraints": ["x + y > 2"]})
    check_tasks(tenant.result("tasks"), tenant.trials("tasks"), tenant.folder)
    [failed] = tenant.result("impossible", "Failed")["conditions"]
    assert (failed["reason"], "x + y > 2 is false" in failed["message"]) == ("InvalidSpec", True)


def test_the_interval_counts_every_curve_even_after_an_edit(tenant):
    tenant.submit(**ZIGZAG)
    check_zigzag(tenant.result())
    tenant.edit(parallelism=2)
    check_zigzag(tenant.result())
