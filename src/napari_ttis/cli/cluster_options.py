"""The options of the commands that can scale out. They go to `cohort.workers.Workers`."""

from typing import Annotated

import typer

WorkerCount = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", help="Share the work among N local processes."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
]
