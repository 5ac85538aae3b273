"""python -m benchmarks [PART]...: measure, and print the tables of docs/performance.md."""

import os
import pkgutil
import platform
import sys

import torch

from benchmarks.measuring import markdown

# By name, so that the parts for a bare GPU server need neither napari nor faiss.
PARTS = {
    "engine": "benchmarks.engine:measure",
    "foci": "benchmarks.engine:measure_foci",
    "memory": "benchmarks.runs:measure_memory",
    "cuda": "benchmarks.runs:measure_cuda",
    "cuda-peer": "benchmarks.accelerator:measure_peer",
    "passes": "benchmarks.models:measure_passes",
    "models": "benchmarks.models:measure",
    "evidence": "benchmarks.models:measure_evidence",
    "viewer": "benchmarks.viewer:measure",
    "types": "benchmarks.tissue_types:measure",
    "embedding": "benchmarks.embedding:measure",
}

if __name__ == "__main__":
    parts = sys.argv[1:] or list(PARTS)
    if not set(parts) <= set(PARTS):
        sys.exit(f"The parts are: {', '.join(PARTS)}.")
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, {gpu}; "
        f"Python {platform.python_version()}, torch {torch.__version__}"
    )
    for part in parts:
        for table in pkgutil.resolve_name(PARTS[part])():
            print(f"\n{markdown(table)}", flush=True)
