from tests.harness.system import Ndr


def test_the_demo_shows_each_copy_and_no_innocent_picture(tmp_path, samples, default_matcher):
    ndr = Ndr(tmp_path)
    shown = ndr("demo").stdout
    assert [name for name in (*samples.copies, *samples.innocent) if name in shown] == list(samples.copies)
    assert not ndr.data.exists()
