"""Writing results to their data nodes as a run goes on, before anything below them starts."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.jobs import DONE, Job, Status
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import is_forced
from dbnd_like.runner.routing import output_of
from dbnd_like.scenarios import edit_log, secret_values
from dbnd_like.scenarios.reading import KEPT_FILES
from dbnd_like.scenarios.storage import Storage
from dbnd_like.scenarios.stored_fields import EditFields
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.stored import Stored
from targets.fs.atomic import sync_tree

if TYPE_CHECKING:
    from dbnd_like.runner.state import RunState


class _Output(NamedTuple):
    node: Node
    storage: Storage
    makers: list[Call]  # the tasks that compute it


class Publisher(Listener):
    def __init__(self, force: bool | Collection[str]) -> None:
        self._force = force
        self.locks = ExitStack()
        self.node_ids: list[str] = []
        self._finished_by: dict[Call, list[_Output]] = {}
        self._started_by: dict[Call, list[_Output]] = {}
        self._computing: dict[str, ExitStack] = {}
        self._jobs: dict[Call, dict[str, Job]] = {}

    def add(self, node: Node, storage: Storage) -> None:
        """Have a result written to a data node, and hold its tasks to that node's limits on reuse."""
        output, fields = _Output(node, storage, makers(node.task)), storage.node.fields
        self.node_ids.append(storage.node.id)
        self._finished_by.setdefault(node.task, []).append(output)
        for call in output.makers:
            self._started_by.setdefault(call, []).append(output)
            ages = [age for age in (call.options.max_age, fields["validity_period"]) if age is not None]
            cache = call.options.cache if fields["cacheable"] else False
            call.options = call.options._replace(cache=cache, max_age=min(ages, default=None))

    def run_started(self, execution: RunState) -> None:
        self._execution = execution

    def job_started(self, job: Job) -> None:
        for _, storage, _ in self._started_by.get(job.call, ()):
            if storage.node.id not in self._computing:
                lock = self._computing[storage.node.id] = self.locks.enter_context(ExitStack())
                lock.enter_context(storage.catalogue.holding([edit_log.computing_lock(storage.node.id)]))

    def job_finished(self, job: Job) -> None:
        if job.call in self._started_by:
            self._jobs.setdefault(job.call, {})[job.name] = job
        for output in self._finished_by.get(job.call, ()):
            try:
                if job.status in DONE:
                    self._publish(output, output_of(output.node, job))
            except DbndError as error:  # what waits for the job has not started, and now will not
                job.failure = failure_of(error)._replace(is_bad_input=False)
                job.status, job.reason = Status.FAILED, job.failure.message
            finally:
                self._computing.pop(output.storage.node.id, ExitStack()).close()

    def _publish(self, output: _Output, stored: Stored) -> None:
        storage = output.storage
        jobs = [job for call in output.makers for job in self._jobs.get(call, {}).values()]
        made = text_digest(" ".join([stored.digest, *sorted(job.key for job in jobs)]))
        if self._stands(output, made, [job for job in jobs if job.status is Status.SUCCEEDED]):
            return
        values, run_id = self._execution.store.values, self._execution.id
        files, digests = os.path.join(storage.folder, KEPT_FILES), set[str]()

        def kept(file: Stored) -> Path:
            """A file that a task wrote is copied out of the cache."""
            secret_values.refuse_file(storage.destination, file)
            digests.add(file.digest)
            folder = os.path.join(files, file.digest)
            with storage.explained("write"):
                path = values.copy_out(file, folder)
                sync_tree(os.path.dirname(folder))
            return Path(path)

        task = output.makers[0].name if len(output.makers) == 1 else self._execution.plan.name
        edit: EditFields = {"source": edit_log.JOB, "job_id": f"JOB_{task}_{run_id}", "task": task, "run_id": run_id}
        value = values.load(stored, kept, mapped=True)
        value = secret_values.screened_result(storage.destination, stored, value, self._execution.plan.secrets)
        storage.write(value, edit, made=made)
        for name in set(os.listdir(files) if os.path.isdir(files) else ()) - digests:
            remove_tree(os.path.join(files, name))

    def _stands(self, output: _Output, made: str, ran: list[Job]) -> bool:
        """Whether the node stays as it is. A hand edit outlasts the very result that it replaced, and no other."""
        catalogue, node = output.storage.catalogue, output.storage.node
        if catalogue.row(node.id).fields.get("made") != made or not output.storage.has_own_data():
            return False
        if any(is_forced(self._force, job.call, job.name) or job.call.options.cache is False for job in ran):
            return False
        if ran:
            output.storage.notice_changes()
        return not ran or (edit_log.latest(catalogue, node) or {}).get("source") != edit_log.JOB


def makers(call: Call) -> list[Call]:
    """The nearest tasks, through any steps of flow control."""
    if not call.control:
        return [call]
    return list(dict.fromkeys(maker for parent in call.parents for maker in makers(parent)))
