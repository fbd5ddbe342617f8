import pytest

from fuzz_llvm_parser import SAMPLE, fuzz
from nv_compiler import Location
from nv_compiler.front.layout import TypeReader, align_of, size_of
from nv_compiler.front.parser import parse
from nv_compiler.front.tokens import Tokens


def test_constants_are_laid_out_as_in_memory():
    constants = parse(SAMPLE, "main").constants
    assert constants[:10] == bytes.fromhex("0700 feff 01 0000803f 00")
    assert constants[16:] == b"a\0b"


def test_an_inlined_instruction_knows_its_callers():
    (sum,) = (i for i in parse(SAMPLE, "main").function if i.op == "add" and "nuw" in i.flags)
    assert sum.stack == (Location("k.py", 4, "main"), Location("k.py", 3, "main"))


@pytest.mark.parametrize(
    ("text", "size", "align"),
    [
        ("i1", 1, 1),
        ("i33", 8, 8),
        ("{ i8, double }", 16, 8),
        ("<{ i8, i32 }>", 5, 1),
        ("[3 x { i16, i8 }]", 12, 2),
    ],
)
def test_sizes(text, size, align):
    layout = TypeReader({}).read(Tokens(text))
    assert (size_of(layout), align_of(layout)) == (size, align)


def test_damaged_text_gives_only_compile_errors():
    read, refused = fuzz(1500, seed=0)
    assert read > 100 and refused > 100
