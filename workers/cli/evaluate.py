"""`ndr evaluate`: measuring methods on the user's own pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.inputs import pictures_in
from workers.cli.output import announce_compiling, remark, require_writable, staged_progress, write
from workers.text import counted

if TYPE_CHECKING:
    from ndr_core.evaluation.measuring import Result
    from ndr_core.evaluation.trials import Trial

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--method", "-m", "names", multiple=True, metavar="NAME", help="A method, or all. May be repeated.")
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table", show_default=True)
@click.option("--distractors", type=FOLDER, multiple=True, help="Unrelated pictures, to search among.")
@click.option("--plots", type=click.Path(file_okay=False, path_type=Path), help="Draw the plots into this folder.")
@click.option("--as", "kind", type=click.Choice(["groups", "photos"]), help="What DIR holds, if ndr misreads it.")
@click.option("--train", type=FOLDER, help="Fit the papers' vocabularies and context on these photos.")
@click.option(
    "--words", type=click.IntRange(100, 30_000), default=20_000, show_default=True, help="The vocabulary's size."
)
@options.jobs
@options.model
def evaluate(
    folder: Path,
    names: tuple[str, ...],
    output_format: str,
    distractors: tuple[Path, ...],
    plots: Path | None,
    kind: str | None,
    train: Path | None,
    words: int,
    jobs: int | None,
    model: Path | None,
) -> None:
    """Measure matching methods on your own pictures.

    \b
    DIR holds one of these:
      folders of near-duplicates       gives mean average precision at 100
      works/, crawl/ and truth.csv     gives precision, recall by edit, false alerts and micro-AP
      plain photos                     gives the same, on copies that ndr makes of them

    \b
    Retrieval methods, the default for near-duplicates:
      sift, cm                         each also with -g, -a, -m (the Gaussian, anisotropic and median
                                       filters), -r (the repaired denoiser), -soft (extra nearest
                                       words) or -w (words weighed by their context)
      he, wgc, ewgc, syn, dt           each also with -a
    Detection methods, the default otherwise:
      g-hc, t-hc, qoss, qoss-r (repaired), default (the matcher)
    Parts of the matcher:
      default-local, default-global, default-undenoised

    \b
    Example:
      ndr evaluate my-photos/ --method default --method qoss --plots plots/
    """
    pictures, extra = pictures_in([folder]), pictures_in(distractors) if distractors else []
    training = pictures_in([train]) if train else []
    if plots:
        require_writable(plots)

    from ndr_core import Matcher, Model
    from ndr_core.evaluation.measuring import measure
    from ndr_core.methods.catalogue import DETECTION, METHODS, RETRIEVAL
    from ndr_core.methods.lab import Lab
    from ndr_core.pool import Pool
    from ndr_core.runtime import prepared
    from workers.trials import readable, trial_of

    asked = _known(names, list(METHODS))
    announce_compiling()
    matcher = prepared(Matcher(Model.load(model)))
    # A picture is worked on several times over, and a plain photo is edited dozens of times.
    with staged_progress() as show, Pool(jobs, 4 * (len(pictures) + len(extra) + len(training)), show) as pool:
        training = readable(training, pool, remark)
        with Lab(pool, matcher.model, words=words, training=training if train else None) as lab:
            trial = trial_of(folder, kind, extra, pool, remark)
            remark(_summary(trial))
            results: dict[str, Result] = {}
            for name in (asked := asked or list(DETECTION if trial.detection else RETRIEVAL)):
                show(f"Measuring {name}", len(results), len(asked))
                results[name] = measure(lab, METHODS[name], trial)
            show("", 0, 0)
            if output_format == "json":
                write("json", (), [_figures(name, result) for name, result in results.items()])
            else:
                _write_tables(results)
            if plots:
                from ndr_core.evaluation.plots import draw_plots

                plots.mkdir(exist_ok=True)
                for path in draw_plots(lab, trial, results, plots):
                    remark(f"Drew {path}")


def _known(names: Sequence[str], methods: list[str]) -> list[str]:
    asked = [name.strip().lower().replace("_", "-") for each in names for name in each.split(",")]
    if unknown := [name for name in asked if name not in ("all", *methods)]:
        raise NdrError(f"There is no method {unknown[0]!r}: choose from {', '.join(methods)}.")
    return methods if "all" in asked else list(dict.fromkeys(asked))


def _summary(trial: "Trial") -> str:
    images, unrelated = len(trial.collection), len(trial.unrelated)
    if trial.detection:
        source = "Made a set from the photos" if trial.origins else "Read a labelled set"
        return f"{source}: {counted(len(trial.copies), 'work')} and {counted(images, 'image')}, {unrelated:,} innocent."
    groups = counted(len({query.parent for query in trial.copies}), "group")
    return f"Read {images - unrelated:,} pictures as {groups} of near-duplicates, among {unrelated:,} others."


def _figures(name: str, result: "Result") -> dict[str, object]:
    times = {"ms_per_query": round(result.ms_per_query, 3), "ms_per_image": round(result.ms_per_image, 3)}
    return {"method": name, "map": result.map, **times, **(asdict(result.detection) if result.detection else {})}


def _write_tables(results: Mapping[str, "Result"]) -> None:
    def table(rows: list[dict[str, object]]) -> None:
        write("table", list(rows[0]), rows)

    detections = {name: result.detection for name, result in results.items() if result.detection}
    if not detections:
        return table(
            [
                {"method": name, "map": f"{it.map:.3f}", "ms a query": f"{it.ms_per_query:.1f}"}
                for name, it in results.items()
            ]
        )
    table(
        [
            {
                "method": name + "*" * (not each.own_threshold),
                "precision": "-" if each.precision is None else f"{each.precision:.1%}",
                "recall": f"{each.recall:.1%}",
                "false alerts": f"{each.false_alerts:,}",
                "micro-ap": f"{each.micro_ap:.3f}",
                "recall at 97%": f"{each.recall_at_97:.1%}",
                "ms an image": f"{results[name].ms_per_image:.1f}",
            }
            for name, each in detections.items()
        ]
    )
    if not all(each.own_threshold for each in detections.values()):
        click.echo("* It only ranks, so its threshold is the best in hindsight for a precision of 97%.")
    for title, field in (("suite", "recall_by_suite"), ("edit", "recall_by_edit")):
        recalls = {name: getattr(each, field) for name, each in detections.items()}
        click.echo()
        table(
            [
                {f"recall by {title}": key} | {name: f"{each[key]:.1%}" for name, each in recalls.items()}
                for key in next(iter(recalls.values()))
            ]
        )
