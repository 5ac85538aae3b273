import queue
import threading

from napari_ttis.workspace.explore.messages import notes_on
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace


class Driven(Workspace):
    """A workspace whose event loop the test turns by hand."""

    def __init__(self):
        self.posted, self.errors, self.stages, self.shown = queue.Queue(), [], set(), []
        super().__init__(self.posted.put)
        self.jobs.failed.connect(lambda message: self.errors.append(message))
        self.jobs.progressed.connect(lambda name, done: self.stages.add(name))
        self.changed.connect(lambda: self.shown.append(self.result))

    def open(self, *paths, **request):
        if paths:
            self.files.open_paths(*paths)
        else:
            self.files.open(Request(**request))

    def notes(self):
        return notes_on(self.inputs, self.result)

    def settle(self):
        self.stages.clear()
        while not self.jobs.idle:
            self.posted.get(timeout=120)()
        return self.result

    def let_the_job_finish_unseen(self):
        for thread in threading.enumerate():
            if thread.name == "ttis-job":
                thread.join()


def ran(case):
    workspace = Driven()
    workspace.open(slide=case.slide, embeddings=case.embeddings, model=case.model, run=True)
    workspace.settle()
    assert workspace.errors == []
    return workspace
