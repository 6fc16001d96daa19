import asyncio

from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.lists import Lists
from rlsweep.cluster.kube.resources import JOBS, SWEEP_UID_LABEL


class Scripted(Kube):
    def __init__(self):
        self.selectors = []

    async def pages(self, kind, namespace, **query):
        self.selectors.append(query["labelSelector"].partition(" ")[2])
        await asyncio.sleep(0.01)
        for uid in self.selectors[-1][4:-1].split(","):
            body = {"metadata": {"labels": {SWEEP_UID_LABEL: uid}}}
            yield {"metadata": {"resourceVersion": str(len(self.selectors))}, "items": [body]}


def test_sweeps_share_a_list_but_not_its_faults_nor_one_that_began_before_they_asked():
    kube, taken = Scripted(), []

    async def ask(lists, uid, delay=0):
        await asyncio.sleep(delay)
        take = (
            float if uid == "bad" else lambda body: taken.append((uid, *body["metadata"]["labels"].values()))
        )
        return await lists.each(JOBS, "team", uid, take)

    async def all_ask():
        lists = Lists(kube)
        asked = [ask(lists, "a"), ask(lists, "bad"), ask(lists, "b"), ask(lists, "late", 0.005)]
        return await asyncio.gather(*asked, return_exceptions=True)

    first, bad, second, late = asyncio.run(all_ask())
    assert (first, type(bad), second, late) == (1, TypeError, 1, 2)
    assert kube.selectors == ["in (a,bad,b)", "in (late)"]
    assert taken == [("a", "a"), ("b", "b"), ("late", "late")]


def test_a_sweep_that_asks_twice_at_once_gets_both_answers():
    async def ask_twice():
        lists, taken = Lists(Scripted()), []
        asked = (lists.each(JOBS, "team", "a", taken.append) for _ in range(2))
        return await asyncio.wait_for(asyncio.gather(*asked), 10), len(taken)

    assert asyncio.run(ask_twice()) == ([1, 1], 2)
