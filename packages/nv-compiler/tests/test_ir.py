"""The table of operations, the text form, the verifier and the settings."""

import pytest

from fuzz_llvm_parser import SAMPLE
from llvm_samples import GPU, compiled, kernel
from nv_compiler import Options, pipeline
from nv_compiler.analysis import verifying
from nv_compiler.back.functions import _WRITERS
from nv_compiler.errors import InvalidIR
from nv_compiler.front.parser import parse
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Function, Instr
from nv_compiler.ir.operations import OPERATIONS, has_effect, is_pure
from nv_compiler.ir.printing import to_text
from nv_compiler.ir.reading import from_text
from nv_compiler.ir.types import I32, VOID
from nv_compiler.passes.running import Pass

COPY = kernel("%v = load float, ptr %p\nstore float %v, ptr %q")


def test_an_unknown_operation_is_an_error():
    for use in (
        lambda: Builder(Function("f", [], VOID)).emit("ad", I32),
        lambda: is_pure(Instr("ad", I32, [])),
        lambda: has_effect(Instr("ad", I32, [])),
        lambda: from_text("function @f()\n  %x: i32 = ad"),
    ):
        with pytest.raises(InvalidIR, match="there is no operation 'ad'"):
            use()


def test_each_operation_is_written_or_else_some_pass_removes_it():
    gone = {op for step in pipeline.PASSES for rule in step.gives for op in rule.ops}
    control = {"br", "cbr", "ret", "get", "set", "call"}
    assert OPERATIONS.keys() - gone - control == _WRITERS.keys()


def test_the_ir_after_every_pass_reads_back_to_the_same_module(monkeypatch):
    def through_text(c):
        text = to_text(c.function)
        read = from_text(text)
        assert to_text(read) == text
        verifying.verify(read)
        last[:] = [read]

    def replaced(c):
        c.kernel.function = last[0]

    last = []
    expected = pipeline.compile_optimised(SAMPLE, "main", GPU, Options())
    steps = [each for step in pipeline.PASSES for each in (step, Pass("text", through_text))]
    monkeypatch.setattr(pipeline, "PASSES", [*steps, Pass("replaced", replaced)])
    assert pipeline.compile_optimised(SAMPLE, "main", GPU, Options()).spirv == expected.spirv


def test_text_keeps_source_lines_flags_and_odd_names():
    read = from_text(to_text(parse(SAMPLE, "main").function))
    (total,) = (instr for instr in read if instr.op == "add" and "nuw" in instr.flags)
    assert [(at.file, at.line) for at in total.stack] == [("k.py", 4), ("k.py", 3)]
    text = 'function @f() -> f32\nb0:\n  fault["i32", "a; \\"b\\""]\n  ret f32 0x7fc00001\n'
    assert to_text(from_text(text)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no function"),
        ("ret", "line 1, 'ret': expected a declaration"),
        ("function @f()\n  ret %x", "%x is used but not defined"),
        ("function @f()\n  br -> away", "away is used but not defined"),
        ("function @f(%x: i32)\n  %x: i32 = copy", "defined twice"),
        ("function @f()\n  ret 1", "a type and a number"),
        ("function @f()\n  %x: word = copy", "expected a type"),
        ("function @f()\n  store[size=4] i64 0, i32 0", "line 2.*'size'"),
    ],
)
def test_text_that_cannot_be_read(text, message):
    with pytest.raises(InvalidIR, match=message):
        from_text(text)


@pytest.mark.parametrize(
    ("body", "rule", "invariant"),
    [
        ("%y: f32 = add %f, %i, %f / ret", "add has the signature 'I I -> I'", None),
        ("%y: i64 = add %i, i32 1 / ret", "add has the signature", None),
        ("%y: i64 = trunc %i / ret", "trunc meets what the table", None),
        ("%y: i32 = load %i / ret", "load has the attribute", None),
        ("ret %i", "the function returns void", None),
        ("%y: i64 = mul %i, %i", "a block ends with a branch", None),
        ("ret / ret", "a branch or a return ends it", None),
        ("br -> entry", "other than the first", None),
        ("br -> b / b: / %y: i64 = phi %i, %i <- entry, b / ret", "one operand for each", None),
        ("%y: i64 = mul %z, %i / %z: i64 = mul %i, %i / ret", "on every way", verifying.DOMINANCE),
        (
            "cbr %c -> a, b / a: / %y: i64 = mul %i, %i / br -> b / b: / fault[x, y] %y / ret",
            "on every way",
            verifying.DOMINANCE,
        ),
        ("cbr %c -> a, b / a: / br -> b / b: / br -> a", "one entry", verifying.REDUCIBLE),
        ("%y: ptr = inttoptr %i / ret", "no pointer is left", verifying.NO_POINTERS),
        ("%y: i8 = trunc %i / ret", "integers have 1, 32", verifying.WHOLE_WORDS),
        ("store[align=4] i32 0, %f / ret", "an access has an address", verifying.FITTED),
        ("%y: i32 = copy / ret", "no copy is left", verifying.without("copy")),
    ],
)
def test_the_verifier_names_the_rule(body, rule, invariant):
    function = from_text("function @f(%i: i64, %f: f32, %c: i1)\n" + body.replace(" / ", "\n"))
    if invariant:
        verifying.verify(function)
    with pytest.raises(InvalidIR, match=rule):
        verifying.verify(function, [invariant] if invariant else [])


def test_a_pass_that_breaks_the_ir_is_named(monkeypatch):
    def careless(c):
        next(instr for instr in c.function if instr.op == "store").args.pop()

    monkeypatch.setattr(pipeline, "PASSES", [*pipeline.PASSES, Pass("careless", careless)])
    with pytest.raises(InvalidIR, match=r"after the pass 'careless', 'store\[.*' breaks the rule"):
        compiled(COPY)


def test_a_setting_prints_the_ir_after_the_passes_that_it_names(monkeypatch, capsys):
    monkeypatch.setenv("NV_COMPILER_DUMP", "ids, input")
    compiled(COPY)
    _, first, second = capsys.readouterr().err.split("; after ")
    assert first.startswith("input\n") and "ptradd" in first
    assert second.startswith("ids\n") and "builtin[WorkgroupId, 0]" in second
    monkeypatch.setenv("NV_COMPILER_DUMP", "pointer")
    with pytest.raises(ValueError, match=r"no pass with 'pointer'.* some of: input, "):
        compiled(COPY)
