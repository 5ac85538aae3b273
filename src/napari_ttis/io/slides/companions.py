"""Find the files beside a slide's own in which its format keeps the pixels."""

from pathlib import Path


def companions_of(slide: Path) -> list[Path]:
    """List a MIRAX slide's folder, or the files that a Hamamatsu index names."""
    match slide.suffix.lower():
        case ".mrxs":
            return [slide.with_suffix("")]
        case ".vms" | ".vmu":
            index = slide.read_text("latin-1")
            named = {line.partition("=")[2].strip() for line in index.splitlines()}
            return [path for path in sorted(slide.parent.iterdir()) if path.name in named]
    return []
