"""What later processes find, and what becomes of a store that is not as it should be."""

import contextlib
import errno
import json
import os
import shutil
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest

from nv_autotune import TuningWarning, autotune, cache_folder, tune
from nv_autotune.reading.fingerprint import fingerprint
from nv_autotune.store.folder import Store
from nv_autotune.store.records import VERSION
from tuning_fakes import Clocked, output_of, run_script, start_script

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")
DATA = Path(__file__).parent / "data"

PROGRAM = """
import sys
import numpy as np
from tuning_fakes import Clocked
from nv_autotune import autotune

clock = Clocked()

def kernel(a):
    a += 1

@autotune(key=lambda a, mode: (a.shape, a.dtype, frozenset({mode, "b", "c", "d"})), backend=clock)
def f(a, mode):
    if mode in {"x", "y", "z"}:
        yield "slow", clock.launch("slow", 2, lambda: kernel(a))
        yield "fast", clock.launch("fast", 1, lambda: kernel(a))

f(mode="x", a=np.zeros(int(sys.argv[1])))
print(len(clock.log), clock.log[-1])
"""


def runs_of_a_new_process(size=2, offered=("slow", "fast"), clock=None, **options):
    """A function decorated afresh knows only what the store does. 8 runs tune, and 1 is a hit."""
    clock, names = clock or Clocked(), list(offered)

    @autotune(backend=clock, **options)
    def f(a):
        for name in names:
            yield name, clock.launch(name, 1 if name == "fast" else 2)

    f(np.zeros(size))
    return len(clock.log)


def test_a_later_process_times_nothing_until_the_kernel_is_edited(tmp_path):
    script = tmp_path / "program.py"
    assert run_script(script, PROGRAM, 3, PYTHONHASHSEED="1") == "8 fast"
    assert run_script(script, "# A comment.\n\n" + PROGRAM, 3, PYTHONHASHSEED="2") == "1 fast"
    assert run_script(script, PROGRAM.replace("a += 1", "a += 2"), 3) == "8 fast"


def test_eight_processes_store_eight_choices(tmp_path, store_folder):
    script = tmp_path / "program.py"
    script.write_text(PROGRAM)
    processes = [start_script(script, None, size) for size in range(8)]
    assert [output_of(process) for process in processes] == ["8 fast"] * 8
    stored = json.loads((store_folder / "autotune.json").read_text())
    assert stored["version"] == 1
    assert len({record["key"] for record in stored["records"].values()}) == 8


@pytest.mark.parametrize(
    "change",
    [
        {"size": 3},
        {"version": 2},
        {"rtol": 0.0},
        {"offered": ("slow", "other")},
        {"clock": Clocked(model="Model B")},
        {"clock": Clocked(driver="2.0")},
    ],
    ids=["size", "version", "rtol", "offered", "model", "driver"],
)
def test_what_makes_it_tune_again(change):
    assert [runs_of_a_new_process(), runs_of_a_new_process()] == [8, 1]
    assert runs_of_a_new_process(**change) == 8


def test_like_devices_share_a_choice():
    assert [runs_of_a_new_process(clock=Clocked(unit=unit)) for unit in "01"] == [8, 1]


def test_closures_over_different_constants_are_kept_side_by_side():
    def runs(tile):
        clock = Clocked()
        autotune(lambda: [("a", clock.launch("a", tile))], backend=clock)()
        return len(clock.log)

    assert [runs(8), runs(16), runs(8), runs(16)] == [4, 4, 1, 1]


def test_it_can_be_turned_off(monkeypatch, store_folder):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE", "0")
    assert [runs_of_a_new_process(), runs_of_a_new_process()] == [8, 8]
    assert not store_folder.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the folder is Linux's")
def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("NUMBA_VULKAN_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_folder() == tmp_path / ".cache" / "numba-vulkan"


def test_a_key_that_holds_an_address_is_not_stored(store_folder):
    with pytest.warns(TuningWarning, match="not the same in every process"):
        runs_of_a_new_process(key=lambda a: object())
    assert not store_folder.exists()


@pytest.mark.parametrize(
    "damage",
    [b"", b'{"version": 1, "rec', b"\xff\x00\x80garbage", b"[]", b'{"version": 1}', b"[" * 10**5],
    ids=lambda damage: repr(damage[:20]),
)
def test_a_damaged_file_is_set_aside(store_folder, damage):
    store_folder.mkdir()
    for _ in range(2):
        (store_folder / "autotune.json").write_bytes(damage)
        with pytest.warns(TuningWarning, match="set aside"):
            assert runs_of_a_new_process() == 8
    assert [path.read_bytes() for path in store_folder.glob("*.damaged-*")] == [damage] * 2
    assert runs_of_a_new_process() == 1


def test_a_record_that_is_not_understood_is_kept(store_folder):
    store_folder.mkdir()
    file = store_folder / "autotune.json"
    file.write_text('{"version": 1, "records": {"odd": {"kind": 5}}}')
    assert [runs_of_a_new_process(), runs_of_a_new_process()] == [8, 1]
    assert json.loads(file.read_text())["records"]["odd"] == {"kind": 5}


@pytest.mark.parametrize(("old", "new"), [("Model A", "Model B"), ('"cost": 1.0', '"cost": NaN')])
def test_a_record_edited_into_nonsense_is_not_used(store_folder, old, new):
    runs_of_a_new_process()
    file = store_folder / "autotune.json"
    file.write_text(file.read_text().replace(old, new))
    records, problems = Store(store_folder).records()
    assert (records, len(problems), runs_of_a_new_process()) == ([], 1, 8)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor(store_folder, encoding):
    runs_of_a_new_process()
    file = store_folder / "autotune.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=4), encoding, newline="\r\n")
    assert runs_of_a_new_process() == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_journal_saved_by_an_editor(store_folder, encoding):
    calls = []

    def search(budget):
        return tune(lambda x: calls.append(x) or x, {"x": range(4)}, budget, 0, name="s")

    search(2)
    (journal,) = store_folder.glob("autotune-searches/*")
    journal.write_text(journal.read_text(), encoding, newline="\r\n")
    unwritable = pytest.warns(TuningWarning, match="cannot keep tuning results")
    with unwritable if encoding == "utf-16" else contextlib.nullcontext():
        assert search(4).cost == 0
    assert sorted(calls) == [0, 1, 2, 3]


def test_a_later_releases_file_is_left_alone(store_folder):
    store_folder.mkdir()
    file, text = store_folder / "autotune.json", '{"version": 99, "tables": []}'
    file.write_text(text)
    with pytest.warns(TuningWarning, match="format version 99"):
        assert runs_of_a_new_process() == 8
    assert file.read_text() == text


#: On Windows the lock's file is not made through ``os.open``.
FIRST_WRITE = "replace" if os.name == "nt" else "open"


@pytest.mark.parametrize(("call", "code"), [(FIRST_WRITE, errno.EROFS), ("fsync", errno.ENOSPC)])
def test_a_read_only_or_full_folder(store_folder, monkeypatch, call, code):
    runs_of_a_new_process()
    before = {path: path.read_bytes() for path in store_folder.iterdir()}

    def refuse(*args):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, refuse)
        assert runs_of_a_new_process() == 1
        with pytest.warns(TuningWarning, match=os.strerror(code)):
            assert runs_of_a_new_process(size=3) == 8
    assert {path: path.read_bytes() for path in store_folder.iterdir()} == before


def test_a_file_in_place_of_the_folder(store_folder):
    store_folder.write_text("mine")
    with pytest.warns(TuningWarning, match="cannot keep"):
        assert runs_of_a_new_process() == 8


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_format_version_opens(store_folder, version):
    shutil.copytree(DATA / f"store-v{version}", store_folder)
    store = Store(store_folder)
    records, problems = store.records()
    assert problems == []
    assert {record.kind: record.best.config for record in records} == {
        "choice": {"candidate": "fast"},
        "search": {"block": 64, "layout": "rows"},
        "kernel": {"unroll": 2, "work_load": "(4,)", "local_work_size": "(64,)"},
    }
    assert [store.load(record) for record in records] == records


SOURCE = """
import functools
TILE = 16
SOURCE = "kernel text"
log, count = [], 0

def leaf(x): return x + 1
def unused(x): return x + 2
def in_a_table(x): return x + 3
def given_to_partial(x, y): return x + 4
def default(x): return x + 5
def imported(x): return x + 6
library.imported = imported
@functools.cache
def wrapped(x): return x + 7
class Solver:
    def run(self): return self.step()
    def step(self): return 8 + self.offset
    @property
    def offset(self): return 77
TABLE, solver = {"a": [in_a_table]}, Solver()
bound = functools.partial(given_to_partial, y=9)

def middle(x, then=default): return leaf(x) * TILE + middle(x)
def generator():
    global count
    count += 1
    log.append(count)
    yield lambda: (middle(1), TABLE["a"], bound, library.imported, wrapped, solver.run(), SOURCE)
"""


def code_digest(source):
    names = {"__name__": "program", "library": types.ModuleType("users_library")}
    exec(source, names)
    return fingerprint(names["generator"]).code


@pytest.mark.parametrize(
    "text",
    ["16", "kernel text", "x + 1", "x + 3", "x + 4", "x + 5", "x + 6", "x + 7", "8", "y=9", "77"],
)
def test_the_fingerprint_follows_all_code_that_is_reached(text):
    assert code_digest(SOURCE.replace(text, text + "0")) != code_digest(SOURCE)


@pytest.mark.parametrize(("old", "new"), [("x + 2", "x"), ("[], 0", "[1], 1"), ("\n\n", "\n#\n\n")])
def test_the_fingerprint_ignores_the_rest(old, new):
    assert code_digest(SOURCE.replace(old, new)) == code_digest(SOURCE)


PORTABLE = '''
import dataclasses
from nv_autotune.reading.fingerprint import fingerprint
SIZES, pair = (8, 16), (lambda: "é" * 2, lambda a: lambda: a + 1)
@dataclasses.dataclass
class Tile:
    width: int = 4
    def names(self): return [f"{n:>{self.width}}{n!r}" for n in SIZES if n in {8, 9}]
def generator(a: int = 1):
    """Says nothing about the code."""
    for name in Tile().names():
        yield name, lambda: (pair, [k for k in range(a)], -1.5, b"x", None, ...)
print(fingerprint(generator).code)
'''


def test_the_digest_is_the_same_under_any_version_of_python(tmp_path):
    """Shipped files hold these digests. This one was taken under 3.11, 3.12 and 3.14."""
    assert run_script(tmp_path / "program.py", PORTABLE) == "b8b8dfd48ca27651"
    assert (
        run_script(tmp_path / "program.py", PORTABLE.replace("a + 1", "a + 2"))
        != "b8b8dfd48ca27651"
    )


def test_source_that_was_edited_after_it_ran_does_not_speak_for_the_old_code(tmp_path):
    def loaded(returned, on_disk):
        path, scope = tmp_path / f"{returned}{on_disk}.py", {"__name__": "program"}
        path.write_text(f"def f(): return {on_disk}")
        exec(compile(f"def f(): return {returned}", str(path), "exec"), scope)
        return fingerprint(scope["f"]).code

    assert loaded(1, on_disk=2) != loaded(2, on_disk=2)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="release 0.1 hashed bytecode")
def test_what_release_0_1_tuned_is_not_tuned_again(tmp_path, store_folder):
    shutil.copytree(DATA / "tuned-by-0.1", store_folder)
    assert run_script(tmp_path / "program.py", PROGRAM, 3) == "1 fast"
    assert Store(store_folder).file.read_text() != (DATA / "tuned-by-0.1/autotune.json").read_text()


def test_a_choice_is_kept_though_another_process_is_reading_the_store(store_folder):
    """Only Windows minds that."""
    runs_of_a_new_process(size=1)
    with (store_folder / "autotune.json").open("rb") as reader:
        threading.Timer(0.3, reader.close).start()
        assert runs_of_a_new_process(size=2) == 8
    assert runs_of_a_new_process(size=2) == 1
