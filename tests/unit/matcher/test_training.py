import filecmp

import numpy as np
import pytest
from PIL import Image

from ndr_core import Model, Monitor, NdrError
from ndr_core.evidence import STEPS, TRAITS, Evidence
from ndr_core.geometry import mapped
from ndr_core.judges import ROWS, WIDTH, count_kinds
from ndr_core.training import edits, judging, network, overlays, recipes, train, trainer
from tests.unit.matcher.photos import NAMES, OTHERS, encoded, found, photo


def test_counts_and_their_slopes():
    rng = np.random.default_rng(0)
    table, filters = rng.integers(-50, 50, (30, TRAITS), np.int8), rng.normal(0, 0.3, (ROWS, WIDTH)).astype(np.float32)

    def counts(filters):
        totals = np.maximum(np.maximum(table / STEPS @ filters[:TRAITS], 0) @ filters[TRAITS:], 0).sum(0)
        return np.r_[0.7 * np.log1p(totals) - 1.5, 2 * totals / 34 - 0.5]

    case, of_loss = (
        (table, np.array([0, 30]), np.array([0]), filters),
        rng.normal(size=(1, 2 * WIDTH)).astype(np.float32),
    )
    slopes = network.backward(*case, network.forward(*case), of_loss)
    assert count_kinds(table, filters[None]) == pytest.approx(counts(filters), abs=1e-4)
    for step in rng.normal(0, 1e-7, (10, ROWS, WIDTH)):
        assert (slopes * step).sum() == pytest.approx(of_loss[0] @ (counts(filters + step) - counts(filters)), rel=1e-2)


def test_a_judge_learns_from_tables_and_from_facts():
    rng = np.random.default_rng(0)
    in_table, in_facts = rng.random((2, 2400)) < 0.7
    evidence = [
        Evidence(
            tuple(rng.integers(-30, 30, (rng.integers(10, 30), TRAITS), np.int8) + np.int8(20 * a * i) for i in (0, 1)),
            rng.normal([50 + 20 * b, 0], 2).astype(np.float32),
        )
        for a, b in zip(in_table, in_facts, strict=True)
    ]
    judge = network.fit_judge(evidence[:2000], (in_table & in_facts)[:2000], np.ones(2000), 2, 2, rng)
    assert np.mean([judge.log_odds(each) > 0 for each in evidence[2000:]] == (in_table & in_facts)[2000:]) > 0.98


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 3, 20_000)
    is_copy = rng.random(20_000) < 1 / (1 + np.exp(-true))
    assert judging.calibration(2 * true + 1, is_copy, np.ones(20_000)) == pytest.approx((0.5, -0.5), abs=0.06)


MOVING = [
    edits.crop,
    edits.flip,
    edits.rotate,
    edits.stretch,
    edits.keystone,
    edits.rescale,
    overlays.border,
    overlays.frame,
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("edit", [*MOVING, recipes.page, recipes.collage, recipes.inset])
def test_an_edit_knows_where_the_original_went(edit, seed):
    y, x = np.indices((240, 320)) + 0.5
    waves = (128 + 60 * np.sin(x / 23) + 60 * np.sin(y / 17 + 1)).astype(np.uint8)
    extra = () if edit in MOVING else (lambda rng: recipes.original(np.zeros((200, 200), np.uint8)),)
    copy = edit(recipes.original(waves), np.random.default_rng(seed), *extra)
    points = np.random.default_rng(0).uniform((100, 60), (220, 180), (2000, 2))
    moved = mapped(copy.matrix, points)
    inside = ((moved > 1) & (moved < np.array(copy.box[2:]) - 1)).all(1)
    before, after = (
        waves[tuple(points[inside].astype(int).T[::-1])],
        copy.grey[tuple(moved[inside].astype(int).T[::-1])],
    )
    assert np.median(np.abs(before - after.astype(int))) < 5


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    for name in NAMES[1:] + OTHERS + ["brick.png", "cell.png"]:
        whole = photo(name).resize((480, 400), Image.Resampling.LANCZOS)
        for x, y in np.ndindex(2, 2):
            whole.crop((x * 240, y * 200, x * 240 + 240, y * 200 + 200)).save(folder / f"{x}{y}{name}")
    (folder / "broken.jpg").write_text("not a picture")
    return sorted(folder.iterdir())


def test_training_gives_a_model_that_works_and_the_same_one_again(tiles, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "COPIES", 4)
    monkeypatch.setattr(trainer, "HARD_COPIES", 1)
    monkeypatch.setattr(judging, "NETWORKS", (1, 1, 1, 2))
    train(tiles, jobs=1).save(tmp_path / "first")
    train(tiles[::-1], jobs=2).save(tmp_path / "second")
    assert filecmp.cmp(tmp_path / "first", tmp_path / "second", shallow=False)
    monitor = Monitor(Model.load(tmp_path / "first"))
    monitor.register(encoded(photo(NAMES[0])), "work")
    assert found(monitor, photo(NAMES[0]).crop((50, 20, 450, 400))) == ["work"]
    assert found(monitor, photo(NAMES[1])) == []


def test_too_few_photos_are_refused(tiles):
    with pytest.raises(NdrError, match="needs 50 different photos"):
        train(tiles[:10] * 10, jobs=1)
