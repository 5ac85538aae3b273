import os
import platform
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec

import typer

from napari_ttis import __version__
from napari_ttis.cli.options import Device, require_display
from napari_ttis.core.errors import InputError

_PACKAGES = (
    *("napari", "PyQt6", "PySide6", "vispy", "torch", "numpy", "numba", "scikit-learn", "h5py"),
    *("zarr", "tifffile", "imagecodecs", "openslide-bin", "matplotlib", "timm", "transformers"),
)
_OPENGL_SECONDS = 60


def check(device: Device = "auto") -> None:
    """Print what a bug report should hold, and compare the GPU's answers with the CPU's."""
    import psutil

    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    versions = (
        f"{name} {installed[name.lower()]}" for name in _PACKAGES if name.lower() in installed
    )
    typer.echo(
        f"napari-ttis {__version__}, Python {platform.python_version()}, {platform.platform()}"
    )
    typer.echo(f"Packages: {', '.join(versions)}")
    typer.echo(f"CPU: {os.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB")
    typer.echo(f"OpenGL: {_opengl()}")
    if find_spec("torch") is None:
        typer.echo("torch is not installed, so this machine can review results but not run TTIS.")
    elif not _compare_devices(device):
        raise typer.Exit(1)


def _opengl() -> str:
    """In a process of its own, since a broken driver or Qt aborts it."""
    try:
        require_display()
        command = [sys.executable, "-m", "napari_ttis.gui.opengl"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_OPENGL_SECONDS)
    except InputError:
        return "not tried, as there is no display"
    except subprocess.TimeoutExpired:
        return f"no answer in {_OPENGL_SECONDS} s"
    if done.returncode:
        return f"no window could be opened. {' '.join(done.stderr.strip().splitlines()[-3:])}"
    return done.stdout.strip()


def _compare_devices(name: str) -> bool:
    import torch

    from napari_ttis.analysis.device_check import LIMITS, PATCHES, WIDTH, compare_models
    from napari_ttis.core.devices import CPU, choose_device

    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        typer.echo(
            f"GPU {index}: {card.name}, {card.total_memory / 1e9:.0f} GB, CUDA {torch.version.cuda}"
        )
    device, description = choose_device(name)
    typer.echo(f"Device: {description}")
    if device == CPU:
        typer.echo("No GPU is tested: the second run takes the GPU's code, but on the CPU.")
    typer.echo(f"\nA synthetic bag of {PATCHES:,} × {WIDTH}: times, and the largest differences")

    def line(first: str, *cells: str) -> None:
        widths = (max(10, len(title) + 2) for title in titles)
        typer.echo(first.ljust(8) + "".join(map(str.rjust, cells, widths)))

    titles = "CPU", "GPU code" if device == CPU else str(device), *LIMITS
    line("Model", *titles)
    line("Limit", "", "", *(f"{limit:.0e}" for limit in LIMITS.values()))
    faults = []
    for found in compare_models(device):
        times = (f"{seconds:.3f} s" for seconds in found.seconds)
        line(found.model, *times, *(f"{value:.0e}" for value in found.differences.values()))
        faults += [f"{found.model} ({', '.join(found.faults)})"] if found.faults else []
    typer.echo(
        f"\nThey DIFFER: {'; '.join(faults)}. Use --device cpu, and report this output."
        if faults
        else "\nThey agree."
    )
    return not faults
