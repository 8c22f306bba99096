"""Packing, segments, and the searches that run on them."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageOps

from ndr_core import Index, Matcher, Model, NdrError, Segment, segments
from ndr_core.model import DEFAULT_MODEL
from ndr_core.packing import pack, unpack
from tests.unit.matcher.photos import NAMES, OTHERS, clouds, encoded, photo


@pytest.fixture(scope="module")
def works(default_matcher):
    return [default_matcher.describe(encoded(photo(name))).fingerprint for name in NAMES]


def copy_of(name):
    return encoded(ImageOps.mirror(photo(name)).crop((30, 40, 330, 280)))


@pytest.mark.parametrize("seed", range(10))
def test_arrays_survive_packing(seed):
    rng = np.random.default_rng(seed)
    arrays = {
        str(i): rng.integers(100, size=rng.integers(4, size=rng.integers(1, 4)))
        .astype(rng.choice(["u1", "u2", "f4", "i8"]))
        .T
        for i in range(6)
    }
    restored = unpack(np.frombuffer(b"".join(pack(arrays)), np.uint8))
    for name, array in arrays.items():
        np.testing.assert_array_equal(restored[name], array, strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_matches_do_not_depend_on_how_the_index_is_cut(default_matcher, works, tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    entries = list(zip(rng.choice(2**36, len(works)).tolist(), works, strict=True))
    removed = {entries[i][0] for i in rng.choice(len(works), 2)}
    parts = [
        Segment.build(entries[i] for i in part)
        for part in np.split(rng.permutation(len(works)), np.sort(rng.integers(8, size=2)))
    ]
    Segment.merge(parts, removed).save(tmp_path / "merged")
    monkeypatch.setattr(segments, "STEP", 3)
    indexes = [
        Index([Segment.build(e for e in entries if e[0] not in removed)]),
        Index(parts, removed),
        Index([Segment.open(tmp_path / "merged")]),
        Index([Segment.build(entries, into=tmp_path / "built")], removed),
    ]
    for (id, _), name in zip(entries, NAMES, strict=True):
        whole, cut, merged, built = (default_matcher.check(copy_of(name), index).matches for index in indexes)
        assert whole == cut == merged == built
        assert [match.work for match in whole] == ([] if id in removed else [id])


@pytest.mark.parametrize("id", [-1, 2**36])
def test_an_id_out_of_range_is_refused(works, id):
    with pytest.raises(NdrError, match="out of range"):
        Segment.build([(id, works[0])])


def test_an_empty_segment_saves_and_matches_nothing(default_matcher, works, tmp_path):
    for empty in (Segment.build([]), Segment.merge([Segment.build([(1, works[0])])], {1})):
        empty.save(tmp_path / "empty")
        assert default_matcher.check(copy_of(NAMES[0]), Index([Segment.open(tmp_path / "empty")])).matches == []


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-999], lambda data: data[:9000] + bytes(500) + data[9500:]]
)
def test_a_damaged_segment_is_refused(works, tmp_path, damage):
    Segment.build(enumerate(works)).save(path := tmp_path / "segment")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(NdrError, match="damaged"):
        Segment.open(path)


def test_the_archive_names_the_images_that_hold_a_work(default_matcher, works):
    images = [*map(copy_of, NAMES + OTHERS), *(encoded(clouds(seed, knots=20)) for seed in range(120))]
    archive = Index(
        [Segment.build((id, default_matcher.check(data, Index()).fingerprint) for id, data in enumerate(images))]
    )
    for id, work in enumerate(works):
        suspects = default_matcher.suspects([work], archive)
        assert id in suspects
        assert len(suspects) < len(images) / 2


def test_hundreds_of_close_copies_do_not_hide_faint_ones_in_the_archive(default_matcher, works):
    whole, rng = photo(NAMES[0]), np.random.default_rng(0)
    close = [whole.crop((*rng.integers(20, size=2), *rng.integers(490, 512, 2))) for _ in range(200)]
    faint = [whole.crop((x, y, x + 220, y + 220)).resize((130, 110)) for x, y in rng.integers(290, size=(60, 2))]
    watchlist = Index([Segment.build([(0, works[0])])])
    checked = [default_matcher.check(encoded(image, quality=60), watchlist) for image in close + faint]
    live = {id for id, image in enumerate(checked) if image.matches}
    archive = Index([Segment.build((id, image.fingerprint) for id, image in enumerate(checked))])
    assert len(live) > 240
    assert live <= set(default_matcher.suspects(works[:1], archive))


def test_fingerprints_and_their_index_stay_small(default_matcher, works, tmp_path):
    image = default_matcher.check(encoded(photo("astronaut.png")), Index()).fingerprint
    Segment.build(enumerate([image] * 1000), into=tmp_path / "archive")
    assert len(image) + (tmp_path / "archive").stat().st_size / 1000 < 6 * 1024
    columns = Segment.build(enumerate(works * 30)).columns
    assert sum(array.nbytes for name, array in columns.items() if name != "pixels") < 30 * len(works) * 20_000


def test_a_duplicate_is_the_whole_picture(default_matcher, works):
    watchlist = Index([Segment.build(enumerate(works))])
    assert default_matcher.duplicates(encoded(photo(NAMES[3]).resize((300, 200)), "PNG"), watchlist) == [3]
    assert default_matcher.duplicates(copy_of(NAMES[3]), watchlist) == []


def test_fingerprints_of_different_models_are_never_compared(model, works):
    other = Matcher(replace(model, context=None))
    with pytest.raises(NdrError, match="another model"):
        other.check(copy_of(NAMES[0]), Index([Segment.build(enumerate(works))]))
    with pytest.raises(NdrError, match="one model"):
        Segment.build([(0, works[0]), (1, other.describe(copy_of(NAMES[0])).fingerprint)])


def test_the_default_model_is_small_plain_arrays_and_saves_as_it_was(model, tmp_path):
    assert DEFAULT_MODEL.stat().st_size <= 15_000_000
    model.save(tmp_path / "model")
    with (
        np.load(DEFAULT_MODEL, allow_pickle=False) as shipped,
        np.load(tmp_path / "model", allow_pickle=False) as saved,
    ):
        np.testing.assert_equal(dict(saved), dict(shipped))


@pytest.mark.parametrize("content", [None, b"", b"PK not a model"])
def test_a_bad_model_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "model").write_bytes(content)
    with pytest.raises(NdrError, match="model"):
        Model.load(tmp_path / "model")
