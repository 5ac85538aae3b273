import os
import socket
import sys
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import psutil
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.case.bag_files import embedding_files
from napari_ttis.cohort.batch import Batch, Recipe
from napari_ttis.cohort.dask_cluster import gpus_for
from napari_ttis.cohort.read_ahead import readers_for
from napari_ttis.cohort.workers import Workers
from tests.cases import make_bag
from tests.files import write_embeddings


@pytest.fixture(scope="module")
def pool():
    """Two real worker processes on loopback."""
    with Workers(2) as workers:
        list(workers.map(scaled, [1], 1))
        yield workers


def joining(pool):
    return Workers(scheduler=pool._cluster.client.scheduler.address)


def scaled(item, factor):
    if item == 3:
        raise ttis.InputError("3 is bad.")
    return 12 // item * factor


def plain(outcomes):
    return {item: repr(outcome) for item, outcome in outcomes}


class Counted:
    """Leaves a file each time it is unpickled."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        (state["folder"] / f"{os.getpid()}-{time.time_ns()}").touch()


def whereabouts(item, _):
    return os.getpid(), torch.get_num_threads()


def seeded_draw(seed):
    torch.manual_seed(seed)
    time.sleep(0.02)
    return torch.rand(1).item()


def deadly(item):
    if item == 1:
        psutil.Process().kill()
    return item


class KillsOnce:
    """A hook on a model, which kills one worker in mid-slide once two results are saved."""

    def __init__(self, marker):
        self.marker, self.driver = marker, os.getpid()

    def __call__(self, *_):
        if os.getpid() != self.driver and len(list(self.marker.parent.glob("*.ttis"))) >= 2:
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            psutil.Process().kill()


def test_workers_give_the_serial_outcomes(pool):
    expected = {1: "24", 2: "12", 3: "InputError('3 is bad.')", 4: "6"}
    with joining(pool) as joined:
        for workers in (Workers(), pool, joined):
            assert plain(workers.map(scaled, range(1, 5), 2)) == expected
            assert plain(workers.map(scaled, [4, 3], 1, read=scaled)) == dict.fromkeys(
                [4, 3], expected[3]
            )
            assert list(workers.map(scaled, [], 1)) == []
            with pytest.raises(ZeroDivisionError):
                list(workers.map(scaled, [0], 1))
    assert dict(pool.map(seeded_draw, range(12))) == dict(Workers().map(seeded_draw, range(12)))


def test_the_next_item_is_read_while_one_computes_and_no_further():
    begun = [threading.Event() for _ in range(5)]

    def read(item):
        begun[item].set()
        return item

    def compute(item):
        return begun[item + 1].wait(10), begun[item + 2].is_set()

    outcomes = Workers().map(compute, range(5), read=read)
    assert [next(outcomes) for _ in range(3)] == [(item, (True, False)) for item in range(3)]


def test_each_step_can_fail_one_item_wherever_it_runs(pool):
    def told_by(workers):
        told = {}
        # 3 fails in reading, 4 in computing and 12 in saving.
        steps = {"read": scaled, "save": scaled, "tell": told.__setitem__}
        workers.for_each(scaled, [3, 4, 6], 1, **steps)
        workers.for_each(scaled, [12], 1, **steps | {"read": lambda *_: 4})
        return plain(told.items())

    expected = dict.fromkeys([3, 4, 12], "InputError('3 is bad.')") | {6: "2"}
    assert told_by(Workers()) == told_by(pool) == expected


def test_few_items_are_held_and_they_are_told_in_order():
    begun, alive, told = [threading.Event() for _ in range(12)], weakref.WeakValueDictionary(), []

    def read(item):
        alive[item] = loaded = np.array(item)
        begun[item].set()
        assert item or begun[2].wait(10)  # so that later items are read first
        return loaded

    def compute(loaded):
        item = int(loaded)
        assert begun[min(item + 3, 11)].wait(10)
        return set(alive) <= set(range(item, item + 4)) and len(told) >= item - 1

    Workers().for_each(
        compute, range(12), read=read, save=bool, tell=lambda *pair: told.append(pair), readers=3
    )
    assert told == [(item, True) for item in range(12)]


def test_several_files_are_read_at_once_only_if_memory_is_ample(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10_000))
    (small := tmp_path / "small").write_bytes(bytes(100))
    (large := tmp_path / "large").write_bytes(bytes(1000))
    assert readers_for([small]) == 3
    assert readers_for([small, large]) == readers_for([small, tmp_path]) == 1


def test_shared_arguments_go_once_to_each_worker_and_threads_are_divided(pool, tmp_path):
    places = {place for _, place in pool.map(whereabouts, range(40), Counted(tmp_path))}
    assert len(list(tmp_path.iterdir())) == len(places) == 2
    assert {threads for _, threads in places} == {max(1, torch.get_num_threads() // 2)}
    assert os.getpid() not in {pid for pid, _ in places}


def test_a_local_cluster_listens_on_loopback_only(pool):
    me = psutil.Process()
    sockets = [one for process in (me, *me.children(True)) for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_batch_equals_the_serial_one_though_a_worker_is_killed(pool, case, tmp_path):
    for seed in range(8):
        bag = make_bag(seed=seed)
        write_embeddings(tmp_path / f"{seed}.h5", bag.features, bag.coords)
    model, marker = ttis.load_model(case.model), tmp_path / "dask" / "killed"
    for module in model.modules():
        module.register_forward_hook(KillsOnce(marker))
    recipe = Recipe(models={None: model}, settings=ttis.Settings(), device="cpu")
    for name, workers in (("serial", Workers()), ("dask", joining(pool))):
        batch = Batch(embedding_files([tmp_path]), tmp_path / name, recipe)
        batch.run(workers, lambda *_: None, lambda *_: None)
        assert not batch.unfinished
    assert marker.exists()
    for serial in (tmp_path / "serial").glob("*.ttis"):
        one, other = ttis.load_result(serial), ttis.load_result(tmp_path / "dask" / serial.name)
        np.testing.assert_array_equal(one.subclusters, other.subclusters)
        np.testing.assert_array_equal(one.votes, other.votes)
    tables = [Path(tmp_path, name, "predictions.csv").read_text() for name in ("serial", "dask")]
    assert tables[0] == tables[1]
    assert len(tables[0].splitlines()) == 9


def test_only_the_item_that_kills_its_workers_fails(pool):
    outcomes = dict(pool.map(deadly, range(5)))
    assert "lack of memory" in str(outcomes.pop(1))
    assert outcomes == {0: 0, 2: 2, 3: 3, 4: 4}


def test_each_worker_is_dealt_a_gpu_that_this_process_may_use(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpus_for("auto", 2) == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    assert gpus_for("CUDA", 2) == ["5", "2"]
    assert gpus_for("cuda:1", 2) == gpus_for("cpu", 2) == gpus_for("auto", 0) == []


def test_workers_know_whether_they_share_a_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [Workers(count).shares_a_gpu for count in (1, 2, 3)] == [False, False, True]
    assert Workers(2, device="cuda:1").shares_a_gpu


def test_bad_choices_are_named(monkeypatch):
    for arguments, words in [((0,), "from 1 to"), ((2, "tcp://127.0.0.1:1"), "only one")]:
        with pytest.raises(ttis.InputError, match=words):
            Workers(*arguments)
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "tcp://127.0.0.1:port"):
            with pytest.raises(ttis.InputError, match="Cannot reach a Dask scheduler"):
                Workers(scheduler=address).map(scaled, [1], 1)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert list(Workers(1).map(scaled, [6], 1)) == [(6, 2)]
    with pytest.raises(ttis.InputError, match=r"\.\[cluster\]"):
        Workers(2)
