import pytest

from llvm_samples import GPU, compiled, kernel
from nv_compiler import CompileError, Features, Location, compile_llvm

LINES = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!5}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "blur.py", directory: "")
!2 = distinct !DISubprogram(name: "blur", file: !1, unit: !0, type: !4, spFlags: DISPFlagDefinition)
!3 = distinct !DISubprogram(name: "helper", file: !1, unit: !0, type: !4,
  spFlags: DISPFlagDefinition)
!4 = !DISubroutineType(types: !{})
!5 = !{i32 2, !"Debug Info Version", i32 3}
"""


def test_an_error_names_the_lines_through_inlined_calls():
    source = """
    declare ptr @malloc(i64)
    define void @helper(ptr %out) !dbg !3 {
      %p = call ptr @malloc(i64 8), !dbg !DILocation(line: 4, scope: !3)
      store ptr %p, ptr %out
      ret void
    }
    define void @kernel(ptr %out) !dbg !2 {
      call void @helper(ptr %out), !dbg !DILocation(line: 12, scope: !2)
      ret void
    }"""
    with pytest.raises(CompileError) as caught:
        compiled(source + LINES)
    assert caught.value.symbol == "malloc"
    assert caught.value.stack == (Location("blur.py", 4, "helper"), Location("blur.py", 12, "blur"))
    assert str(caught.value) == (
        "the function 'malloc(i64)' does not exist on a device.\n"
        "  blur.py:4, in helper\n"
        "  blur.py:12, in blur\n"
        "Use an operation that needs no C library, operating system or Python."
    )


RECURSIVE = """
define void @walk(ptr %p, i32 %n) {
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %more
more:
  %m = sub i32 %n, 1
  call void @walk(ptr %p, i32 %m)
  store volatile i32 %n, ptr %p
  br label %end
end:
  ret void
}"""
LARGE = "@tile = addrspace(3) global [16384 x float] undef"
COPY = "%v = load float, ptr {0}\nstore volatile float %v, ptr %q"
REFUSED = {
    "the LLVM IR is not valid": "define void @kernel( {",
    "defines no function 'kernel'": "declare void @kernel()",
    "returns a value": "define i32 @kernel() { ret i32 0 }",
    "parameter 0 of the entry point": "define void @kernel({i32, i32} %pair) { ret void }",
    "it is recursive": kernel("call void @walk(ptr %out, i32 %n)", before=RECURSIVE),
    "through a pointer": kernel("call void %x()"),
    "not known when compiling": kernel(
        "%a = alloca float, i32 %n\n%e = getelementptr float, ptr %a, i32 %i\n"
        "store volatile float 1.0, ptr %e"
    ),
    "type of vectors": kernel("%v = load <4 x float>, ptr %p\nstore <4 x float> %v, ptr %q"),
    "has no memory on the device": kernel("store i32 1, ptr @g", before="@g = global i32 0"),
    "65,536 bytes of shared memory; the device offers 16,384": kernel(
        "%e = getelementptr float, ptr addrspace(3) @tile, i32 %i\n"
        + COPY.format("addrspace(3) %e"),
        before=LARGE,
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_run_is_refused(message):
    with pytest.raises(CompileError, match=message):
        compiled(REFUSED[message])


@pytest.mark.parametrize(
    ("needs", "body"),
    [
        ("float64", "%v = load double, ptr %x\n%w = fmul double %v, %v\nstore double %w, ptr %out"),
        ("subgroup_operations", "%v = call i1 @nv.subgroup.any(i1 true)\nstore i1 %v, ptr %out"),
    ],
)
def test_a_missing_feature_is_named(needs, body):
    source = kernel(body, before="declare i1 @nv.subgroup.any(i1)")
    compiled(source)
    with pytest.raises(CompileError) as caught:
        compile_llvm(source, "kernel", Features())
    assert caught.value.needs == needs


def test_a_workgroup_beyond_the_limit_gives_both_figures():
    with pytest.raises(CompileError, match="2,048 threads; the device allows 1,024"):
        compiled(kernel(""), GPU, local_size=(64, 32, 1))
