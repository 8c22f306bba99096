"""`ndr train`: building a model."""

from pathlib import Path

import click

from workers.cli import options
from workers.cli.inputs import pictures_in
from workers.cli.output import remark, require_writable, staged_progress


@click.command()
@click.argument("photos", nargs=-1, required=True, type=options.PATH)
@click.option("--output", "-o", type=options.OUTPUT_FILE, default="model.npz", show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Fixes every random choice.")
@options.jobs
def train(photos: tuple[Path, ...], output: Path, seed: int, jobs: int | None) -> None:
    """Build a model from your own photos.

    This is optional: ndr comes with a model. To use the new one, set NDR_MODEL to its path.

    \b
    Example:
      ndr train photos/ --output model.npz
    """
    files = pictures_in(photos)
    require_writable(output)

    from ndr_core import training

    with staged_progress() as show:
        model = training.train(files, seed=seed, jobs=jobs, progress=show)
    model.save(output)
    remark(f"Wrote the model {model.id}. To use it, set NDR_MODEL to {output.absolute()}")
