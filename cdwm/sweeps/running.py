"""Handing a sweep's runs to workers. Each run gets a process of its own, so it fails alone."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from tqdm.auto import tqdm

from cdwm.devices.choice import find_device
from cdwm.errors import InputError
from cdwm.runs import memory
from cdwm.runs.files.description import read_result
from cdwm.sweeps.job import Job, check_memory, peak_memory

_CONNECT_SECONDS = 30


class Outcome(NamedTuple):
    job: Job
    status: str  # finished, skipped (it had finished before) or failed
    score: float | None = None
    error: str | None = None


def run_all(
    jobs: list[Job], workers: int | None, scheduler: str | None, progress: bool
) -> list[Outcome]:
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("workers must be at least 1, and is for local sweeps only.")
    outcomes: dict[Path, Outcome] = {}
    for job in jobs:
        try:
            if job.status() == "finished":
                outcomes[job.path] = _outcome(job, None)._replace(status="skipped")
        except InputError as error:
            outcomes[job.path] = _outcome(job, str(error))
    left = [job for job in jobs if job.path not in outcomes]
    if left:
        if not scheduler:  # a cluster's machines may be larger
            check_memory(left)
        results = _on_dask(left, scheduler) if scheduler else _locally(left, workers)
        bar = tqdm(total=len(left), desc="sweep", unit="run", disable=not progress)
        with bar, contextlib.closing(results):
            for job, failure in results:
                outcome = outcomes[job.path] = _outcome(job, failure)
                if progress:
                    bar.write(f"{job.path}: {outcome.error or outcome.score}", sys.stderr)
                bar.update()
    return [outcomes[job.path] for job in jobs]


def _outcome(job: Job, error: str | None) -> Outcome:
    if error is None and (result := read_result(job.path)):
        return Outcome(job, "finished", result["mean_score"])
    unseen = f"its result is not in {job.path}. Is that folder on storage that the workers share?"
    return Outcome(job, "failed", error=error or unseen)


def _order(job: Job) -> str:
    """A job as one line of JSON, for `cdwm.cli.child`."""
    order: dict[str, Any] = {"env": job.env, "method": job.method, "config": vars(job.config)}
    order["imports"] = [os.path.abspath(folder) for folder in sys.path]  # for a user's own modules
    return json.dumps(order | {"path": str(job.path.absolute())})


def run_child(
    order: str, gpu: str | None = None, stop: threading.Event | None = None
) -> str | None:
    """Do one run, with its output in a log beside its folder. Returns why it failed, if it did."""
    log = Path(json.loads(order)["path"]).with_suffix(".log")
    environment = os.environ | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)  # to find a user's module:Id
    stop = stop or threading.Event()
    command = [sys.executable, "-m", "cdwm.cli.child", order]
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # Ctrl-C reaches it once, through its stdin closing
            )
            with child:
                while child.poll() is None and not stop.wait(0.1):
                    pass
        if child.returncode == 0:
            return None
        last_line = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
    except OSError as error:
        return f"cannot write {log}: {error.strerror}."
    cause = f"killed by signal {-child.returncode}" if child.returncode < 0 else last_line
    return f"{cause.removeprefix('cdwm: error: ')} (see {log})"


def _cards(jobs: list[Job]) -> list[str]:
    """The GPUs to share out, by their `CUDA_VISIBLE_DEVICES` ids; not those that runs name."""
    if not any(job.config.device in ("auto", "cuda") for job in jobs):
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else [str(index) for index in range(count)])[:count]


def _count_workers(jobs: list[Job], shared_cards: int, wanted: int | None) -> int:
    """By default one per GPU; without GPUs, as many as the cores and the memory allow."""
    named = {job.config.device for job in jobs} - {"auto", "cpu", "cuda"}
    cards = {find_device(name) for name in named}
    cards |= {torch.device("cuda", index) for index in range(shared_cards)}
    if wanted is None:
        cores = psutil.cpu_count(logical=False) or 1
        if hasattr(os, "sched_getaffinity"):
            cores = min(cores, len(os.sched_getaffinity(0)))
        by_cores = len(cards) or cores // max(job.config.threads for job in jobs)
        wanted = max(1, min(by_cores, int(memory.available() / peak_memory(jobs))))
    workers = min(wanted, len(jobs))
    if cards and workers > len(cards):
        fitting = len(cards) * int(min(map(memory.on_card, cards)) / peak_memory(jobs, gpu=True))
        if workers > fitting:
            raise InputError(
                f"The GPU memory holds {fitting} of these runs at once, not {workers}. "
                "Lower workers."
            )
    return workers


def _locally(jobs: list[Job], workers: int | None) -> Generator[tuple[Job, str | None], None, None]:
    gpus = _cards(jobs)
    workers = _count_workers(jobs, len(gpus), workers)
    free: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    for index in range(workers):
        free.put(gpus[index % len(gpus)] if gpus else None)
    stop = threading.Event()

    def work(job: Job) -> tuple[Job, str | None]:
        gpu = free.get()
        try:
            # Hiding the other cards would renumber the one that a run has named.
            return job, run_child(_order(job), None if ":" in job.config.device else gpu, stop)
        finally:
            free.put(gpu)

    executor = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([executor.submit(work, job) for job in jobs]):
            yield future.result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        stop.set()
        executor.shutdown()


def _offers_gpu(dask_worker: Any = None) -> bool:
    import distributed

    return "GPU" in (dask_worker or distributed.get_worker()).state.total_resources


def _on_dask(jobs: list[Job], address: str) -> Generator[tuple[Job, str | None], None, None]:
    """If a worker dies, Dask gives its task to another, where the run resumes."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("A scheduler needs Dask. Install cdwm's extra `dask`.") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        # An adaptive cluster starts no worker until a task is waiting, so the question is a task.
        has_gpus = client.submit(_offers_gpu, pure=False).result()
        has_gpus = has_gpus or any(client.run(_offers_gpu, on_error="ignore").values())
        futures = {}
        for place, job in enumerate(jobs):
            wants = {"GPU": 1} if has_gpus and job.config.device != "cpu" else None
            future = client.submit(
                run_child, _order(job), pure=False, priority=-place, resources=wants
            )
            futures[future] = job
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                failure = future.result()
            except Exception as error:  # the worker's trouble, such as dying again and again
                failure = repr(error)
            yield futures[future], failure
