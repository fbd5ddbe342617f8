"""Tunings that a library ships, and calls that may not time anything."""

import collections
import json

import numpy as np
import pytest

from nv_autotune import TuningError, TuningWarning, autotune, by_magnitude, tune
from nv_autotune.reporting.cli import main
from nv_autotune.store.folder import Store
from tuning_fakes import Clocked

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")


class Device(Clocked):
    def __init__(self, fastest="b", broken="", **identity):
        super().__init__(**identity)
        self.run = lambda name, a: self._run(name, a, fastest, broken)

    def _run(self, name, a, fastest, broken):
        self.spend(name, 1 if name == fastest else 2)
        a += 1
        if name in broken:
            raise OSError(f"{__file__} says no")


def first_call(device, size=2, **options):
    """What ran, and where the choice came from."""
    launches = type("Opaque", (), {"__module__": "os", "run": staticmethod(device.run)})

    @autotune(backend=device, repeat=1, name="library.step", **options)
    def step(a):
        a *= 2
        for name in "abc":
            yield name, lambda: launches.run(name, a)  # noqa: B023

    step(a := np.ones(size))
    assert (a == 3).all()
    return "".join(device.log), *step.origins.values()


@pytest.fixture
def ship(tmp_path, capsys):
    def export(clear=True):
        assert main(["export", "--format", "store", "-o", str(tmp_path / "tunings.json")]) == 0
        if clear:
            main(["clear", "--all"])
        return tmp_path / "tunings.json"

    return export


@pytest.fixture
def file(ship):
    first_call(Device("b"))
    first_call(Device("c", model="Model B"))
    return ship()


@pytest.mark.parametrize("cache", "01")
def test_defaults_serve_their_model_under_any_driver(file, monkeypatch, cache):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE", cache)
    assert first_call(Device("a"), defaults=file) == ("b", "defaults")
    assert first_call(Device(model="Model B", driver="9"), defaults=str(file)) == ("c", "defaults")
    assert first_call(Device(model="Model C"), defaults=file) == ("aabbcc", "timed")
    assert first_call(Device(), size=3, defaults=file) == ("aabbcc", "timed")
    assert first_call(Device(), version=2, defaults=file) == ("aabbcc", "timed")


@pytest.mark.parametrize("how", ["option", "variable"])
def test_with_tuning_off_nothing_is_timed_or_stored(ship, monkeypatch, store_folder, how):
    first_call(Device("c", model="Model B"))
    first_call(Device("b", driver="0.9"))
    first_call(Device("c", model="Model B"), size=3)
    options = {"tune": False} if how == "option" else {}
    monkeypatch.setenv("NV_AUTOTUNE", "1" if options else "0")
    for origin in ("store", "defaults"):
        assert first_call(Device(), **options) == ("b", origin)
        assert first_call(Device(), size=3, **options) == ("c", origin)
        assert first_call(Device(), size=4, **options) == ("a", "first")
        if origin == "store":
            options["defaults"] = ship()
    assert Store(store_folder).records() == ([], [])


def test_the_users_own_tuning_comes_before_the_defaults(file):
    first_call(Device("a"))
    assert first_call(Device(), defaults=file, tune=False) == ("a", "store")


def test_a_choice_from_elsewhere_that_fails_here_is_undone(file):
    with pytest.warns(TuningWarning, match="says no"):
        device = Device(broken="bc", model="Model C")
        assert sorted(first_call(device, defaults=file, tune=False)[0]) == list("abc")
        assert first_call(Device(broken="b", driver="2"), defaults=file) == ("baabcc", "timed")
    with pytest.raises(TuningError, match="a, b, c: OSError"):
        first_call(Device(broken="abc"), size=9, tune=False)


def test_the_file_has_a_stable_order_and_no_path(ship, store_folder):
    with pytest.warns(TuningWarning, match="says no"):
        for size in (10, 2, 3):
            first_call(Device(broken="c"), size)
    text = ship(clear=False).read_text()
    stored = json.loads((store_folder / "autotune.json").read_text())
    stored["records"] = dict(reversed(stored["records"].items()))
    (store_folder / "autotune.json").write_text(json.dumps(stored))
    assert ship().read_text() == text
    assert [r["key"][3:5] for r in json.loads(text)["records"].values()] == ["2,", "3,", "10"]
    assert "test_tuning_shipping" not in text


def test_a_file_saved_on_windows(file):
    file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    assert first_call(Device(), defaults=file) == ("b", "defaults")


def test_import_merges_every_kind(ship, store_folder):
    first_call(Device("c"))
    tune(lambda x: x, {"x": [1, 2]}, name="search")
    before, _ = Store(store_folder).records()
    file = ship()
    first_call(Device("a"), size=5)
    assert main(["import", str(file)]) == 0
    after, _ = Store(store_folder).records()
    assert (len(after), after[1:]) == (3, before)
    assert first_call(Device()) == ("c", "store")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"cost": 1.0', '"cost": "fast"', "'cost' is missing or of the wrong type"),
        ("(2,)", "(3,)", "not what its id was made from"),
        ('"candidate"', '"name"', "no trial has"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_imported(file, store_folder, capsys, old, new, cause):
    good, mark, last = file.read_text().partition("Model B")
    file.write_text(good + mark + last.replace(old, new))
    *_, name = json.loads(file.read_text())["records"]
    with pytest.raises(TuningError, match=rf"record {name} \(library.step\): .*{cause}"):
        first_call(Device(), defaults=file)
    assert main(["import", str(file)]) == 1
    assert name in capsys.readouterr().err
    assert Store(store_folder).records() == ([], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD", "line 1"),
        ('{"version": 7}', "format version 7"),
        ('{"version": 1, "records": {"x": 1, "x": 2}}', "'x' is there twice"),
    ],
)
def test_a_bad_file(tmp_path, text, cause):
    (file := tmp_path / "bad.json").write_text(text)
    with pytest.raises(TuningError, match=rf"bad.json: .*{cause}"):
        first_call(Device(), defaults=file)


def test_an_author_starts_without_the_file(tmp_path):
    with pytest.warns(TuningWarning, match="no tunings at .*absent.json"):
        assert first_call(Device(), defaults=tmp_path / "absent.json") == ("aabbcc", "timed")


def test_an_empty_store_does_not_overwrite_the_file(file):
    before = file.read_text()
    assert main(["export", "--format", "store", "-o", str(file)]) == 1
    assert file.read_text() == before


def test_sizes_grouped_by_magnitude():
    sizes = (50_001, 50_002, 65_536, 65_537)
    origins = [first_call(Device(), size, key=by_magnitude)[1] for size in sizes]
    assert origins == ["timed", "store", "store", "timed"]
    key = by_magnitude(np.zeros((0, 1, 3), "f4"), 7, b=[np.zeros(5, "u1")])
    assert key == (((0, 1, 4), np.dtype("f4")), (((8,), np.dtype("u1")),))


def test_the_fields_of_a_named_tuple_are_listed_and_plotted(tmp_path, capsys):
    clock, tile = Clocked(), collections.namedtuple("Tile", "width candidate")
    launches = [(tile(w, c), clock.launch("", w + c)) for w in (8, 16) for c in (1, 2)]
    autotune(lambda: launches, backend=clock)()
    main(["list"])
    assert "width=8, candidate_=1" in capsys.readouterr().out
    main(["report", "-o", str(tmp_path / "report.html")])
    assert "The effect of width" in (tmp_path / "report.html").read_text()
