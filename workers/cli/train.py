"""`ndr train`: building a model."""

from pathlib import Path

import click

from workers.cli import options
from workers.cli.inputs import pictures_in
from workers.cli.output import progress, remark, require_writable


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

    current = "Starting"
    with progress(current, None, "steps") as bar:

        def show(stage: str, done: int, total: int) -> None:
            nonlocal current
            if stage != current:
                current = stage
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        model = training.train(files, seed=seed, jobs=jobs, progress=show)
    model.save(output)
    remark(f"Wrote the model {model.id}. To use it, set NDR_MODEL to {output.absolute()}")
