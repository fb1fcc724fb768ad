"""Training in a process of its own, so that it outlives a page and never holds up the app."""

import atexit
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from datetime import datetime
from pathlib import Path
from typing import Literal

from canviz.data.schema import Frozen
from canviz.errors import InputError
from canviz.ingest.options import Inputs
from canviz.interrupts import exiting_cleanly, status_after
from canviz.runs.manifest import Provenance
from canviz.training.recipe import Recipe
from canviz.training.watcher import Record, Watcher


class Order(Frozen):
    """What to train. An order that was stopped resumes when it is given again."""

    inputs: Inputs
    recipe: Recipe
    out: Path
    overwrite: bool = False


class Job:
    """The process that carries out `order`, and what it has reported so far."""

    def __init__(self, order: Order) -> None:
        self.order, self.started = order, datetime.now()
        self._cancelled = False
        self.state: Literal["running", "finished", "failed", "cancelled"] = "running"
        self.task, self.done = "Starting", 0.0
        self.account: list[str] = []
        self.notes: list[str] = []  # of resumed work, and failed models
        self.shortfalls: list[str] = []  # how the finished run differs from the order
        self.folder = str(order.out)  # where the finished run is
        self.checks: list[tuple[str, int, float]] = []  # model, step, validation AUC
        self.error = "Training stopped unexpectedly. The server's terminal has the details."
        # Not multiprocessing: it would run again the user's script that called canviz.serve.
        # -P: nothing is imported from the working folder, where users' files are.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        )
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()
        atexit.register(self.cancel)

    def cancel(self) -> None:
        """Stop, and wait until the work so far is saved."""
        self._cancelled = True  # on Windows the exit status does not tell
        self._process.terminate()
        self._follower.join()

    def _follow(self) -> None:
        with self._process as process:
            assert process.stdin and process.stdout
            process.stdin.write(self.order.model_dump_json().encode())
            process.stdin.close()
            for line in process.stdout:
                news = json.loads(line)
                self.checks += news.pop("checks", [])
                self.notes += news.pop("notes", [])
                vars(self).update(news)
        if process.returncode == -_KILLED:
            self.error = "Training was killed, perhaps for lack of memory. Finished work is saved."
        stopped = self._cancelled or process.returncode in (_STOPPED, -signal.SIGTERM)
        self.state = "finished" if not process.returncode else "cancelled" if stopped else "failed"


_STOPPED = status_after(signal.SIGTERM)
_KILLED = 9
_jobs: dict[str, Job] = {}
_starting = threading.Lock()


def start(order: Order) -> str:
    """Begin `order` in a new process, and return the key by which to find its job. It takes the
    place of any job for the same folder that is over."""
    key = secrets.token_hex(8)
    with _starting:
        for earlier, job in every().items():
            if job.order.out.resolve() == order.out.resolve():
                if job.state == "running":
                    raise InputError(f"{order.out} is being trained now. Choose another name.")
                del _jobs[earlier]
        _jobs[key] = Job(order)
    return key


def every() -> dict[str, Job]:
    """The jobs of this process by their keys, the newest first."""
    return dict(reversed(_jobs.copy().items()))


def find(key: str) -> Job:
    """The job that `start` gave this `key`. Raises KeyError if there is none."""
    return _jobs[key]


class _Reporter(Watcher):
    """Writes a line of JSON for each change to the `Job` that follows this process."""

    def send(self, **news: object) -> None:
        print(json.dumps(news), flush=True)

    def progress(self, task: str, done: float) -> None:
        self.send(task=task, done=done)

    def loaded(self, source: Provenance, test_cases: int) -> None:
        self.send(account=source.describe(test_cases))

    def note(self, text: str) -> None:
        self.send(notes=[text])

    def step(self, model: str, done: float, record: Record | None) -> None:
        super().step(model, done, record)
        if record and "validation_auc" in record:
            self.send(checks=[(model, record["step"], record["validation_auc"])])


def _work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops this
    order, reporter = Order.model_validate_json(sys.stdin.buffer.read()), _Reporter()
    import torch

    from canviz.training.pipeline import train_run

    torch.set_num_threads(max(torch.get_num_threads() - 1, 1))  # a core is left to viewers
    try:
        written = train_run(
            order.inputs, order.recipe, order.out, overwrite=order.overwrite, watcher=reporter
        )
    except InputError as error:
        reporter.send(error=str(error))
        sys.exit(2)
    reporter.send(folder=str(written.folder), shortfalls=written.shortfalls)


if __name__ == "__main__":
    with exiting_cleanly():
        try:
            _work()
        except BrokenPipeError:  # the server was killed, and the work is saved
            os._exit(_STOPPED)
