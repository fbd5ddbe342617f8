"""Records, and other memory whose numbers may lie at any address."""

import numpy as np
import pytest
from numba.core.errors import NumbaError

import numba_vulkan as nv
from kernel_checks import check_against_cpu, run
from nv_compiler.passes.memory.accesses import _Accesses

pytestmark = pytest.mark.usefixtures("with_both_sets_of_passes")

PACKED = np.dtype([("flag", "u1"), ("at", "f4", (3,)), ("count", "i4")])


@pytest.fixture(autouse=True)
def addresses_lose_their_low_bits(monkeypatch):
    """As on a GPU. A processor forgives an access that is less aligned than it claims."""
    rule = _Accesses.rule

    def strictly(self, b, instr, args):
        if instr.op in ("load", "store") and instr.attr.object is None:
            args[0] = b.and_(args[0], -instr.attr.align)
        return rule(self, b, instr, args)

    monkeypatch.setattr(_Accesses, "rule", strictly)


def packed(count=4):
    items = np.zeros(count, PACKED)
    items["at"], items["count"] = np.arange(3 * count).reshape(count, 3) + 0.5, np.arange(count)
    return items


def shifted(array, offset):
    """A device array that starts so many bytes after an aligned address."""
    data = np.frombuffer(bytes(offset) + array.tobytes(), np.uint8)
    return nv.to_device(data)[offset:].view(array.dtype)


@pytest.mark.parametrize("aligned", [True, False])
def test_records(aligned):
    fields = [("flag", "u1"), ("mass", "f8"), ("id", "i2"), ("at", "f4", (3,)), ("z", "c8")]

    def kernel(items, out):
        for item in items[:-1]:
            item.mass += item.flag * item["id"]
            item.at[1] = item.at[0] + item.at[2]
            item.z *= 1j
        items[-1] = items[0]
        items[-1].flag = 9
        out[0] = items.mass[1] + items["at"][2, 1]

    items = np.zeros(4, np.dtype(fields, align=aligned))
    items["flag"], items["mass"], items["id"] = [1, 2, 3, 4], 0.5, [-5, 6, 7, 8]
    items["at"], items["z"] = np.arange(12).reshape(4, 3), 1 + 2j
    check_against_cpu(kernel, items, np.zeros(1))


@pytest.mark.parametrize("offset", [0, 1])
def test_packed_records_are_read_by_words_only_where_their_address_allows(offset):
    def kernel(items):
        i = nv.global_id(0)
        items[i + 4] = items[i]
        items[i].x += items[i].y

    items = np.zeros(8, [("x", "f4"), ("y", "f4"), ("z", "f4")])
    items["x"], items["y"] = np.arange(8), 10
    items = shifted(items, offset)
    (compiled,) = run(kernel, items, threads=4).kernels.values()
    assert items.copy_to_host()["x"].tolist() == [10, 11, 12, 13, 0, 1, 2, 3]
    assert ("align 1," in compiled.llvm_ir) == bool(offset)


@pytest.mark.parametrize("align", [True, False])
def test_records_that_start_at_an_odd_address(align):
    def kernel(items):
        item = items[nv.global_id(0)]
        item.at[1] = item.mass + items.mass[0]

    items = np.zeros(4, np.dtype([("mass", "f4"), ("at", "f4", (2,))], align=align))
    items["mass"] = [1.1, 2.2, 3.3, 4.4]
    on_device = shifted(items, 1)
    run(kernel, on_device, threads=4)
    items["at"][:, 1] = items["mass"] + items["mass"][0]
    np.testing.assert_array_equal(on_device.copy_to_host(), items)


def test_an_aligned_record_within_a_packed_one():
    def kernel(items):
        for item in items:
            item.inner.y = item.inner.x + 1

    items = np.zeros(3, [("flag", "u1"), ("inner", np.dtype("f4, f4", align=True))])
    items.dtype["inner"].names = "x", "y"
    items["inner"]["x"] = [1.1, 2.2, 3.3]
    check_against_cpu(kernel, items)


@pytest.mark.parametrize("array", [nv.shared.array, nv.local.array])
def test_packed_records_that_a_kernel_declares(array):
    def kernel(items, out):
        own = array(4, PACKED)
        for i in range(len(items)):
            own[i] = items[i]
        for i in range(len(items)):
            out[i] = own[items[i].count].at[i % 3]

    out = np.zeros(4)
    run(kernel, packed(), out)
    assert out.tolist() == [0.5, 4.5, 8.5, 9.5]


@pytest.mark.parametrize("place", [np.asarray, nv.to_device])
def test_packed_records_that_a_kernel_names(place):
    table, last = place(packed()), packed()[-1]

    def kernel(out):
        i = nv.global_id(0)
        out[i] = table[i].at[i] + last.at[i]

    out = np.zeros(3)
    run(kernel, out, threads=3)
    assert out.tolist() == [10, 15, 20]


def test_bytes_viewed_as_packed_records():
    def kernel(data, out):
        i = nv.global_id(0)
        out[i] = data.view(PACKED)[i].at[i]

    out = np.zeros(3)
    run(kernel, packed().view(np.uint8), out, threads=3)
    assert out.tolist() == [0.5, 4.5, 8.5]


def test_a_view_must_be_aligned_for_its_type():
    @nv.jit
    def kernel(data, start, out):
        out[0] = data[start : start + 4].view(np.uint32)[0]

    data, out = nv.to_device(np.arange(16, dtype=np.uint8)), np.zeros(1, np.uint32)
    kernel[1, 1](data, 4, out)
    assert out[0] == 0x07060504
    with pytest.raises(ValueError, match="multiple of 4 bytes"):
        kernel[1, 1](data, 3, out)


def test_an_atomic_on_a_misaligned_field_is_refused():
    def kernel(items):
        nv.atomic.add(items.count, 1, 1)

    with pytest.raises(NumbaError, match="aligned"):
        run(kernel, packed())


def of_every_kind(*types):
    """Three records. The first is filled, and has a field and three subarrays of each type."""
    shapes = {"one": (), "row": (2,), "grid": (2, 2)}
    inner = [[(name, type, shape) for name, shape in shapes.items()] for type in types]
    fields = [(f"f{i}", [*own, ("nest", own, 2)]) for i, own in enumerate(inner)]
    items = np.zeros(3, [("flag", "u1"), *fields])
    for i, type in enumerate(types):
        for part in (items[f"f{i}"][:1], items[f"f{i}"]["nest"][:1]):
            for name in shapes:
                count = np.arange(1, part[name].size + 1) % 4
                part[name] = count.reshape(part[name].shape).astype(type)
    return items


@pytest.mark.parametrize("type", ["?", "i1", "u8", "f2", "c16", "M8[D]", "m8[ns]"])
def test_fields_and_subarrays_of_every_type(type):
    items = of_every_kind(type)
    table, layout = items.copy(), items.dtype

    def kernel(items):
        first, second, third = items[0].f0, items[1].f0, items[2].f0
        second.one = first.row[1]
        second.row = first.row
        second.grid[1, 0] = first.nest[1].grid[0, 1]
        third.grid[:] = table[0].f0.grid
        items.f0.row[2, 0] = items.f0.one[0]
        own = scratch(1, layout)
        own[0] = items[0]
        third.nest[0].row[1] = own[0].f0.row[0]

    scratch, table, expected = np.recarray, table.view(np.recarray), items.copy()
    kernel(expected.view(np.recarray))
    scratch, table = nv.local.array, np.asarray(table)
    run(kernel, items)
    assert items.tobytes() == expected.tobytes()
