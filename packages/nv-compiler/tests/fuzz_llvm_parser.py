"""Feeds the parser of LLVM text with mutated modules: python fuzz_llvm_parser.py [COUNT [SEED]]."""

import random
import re
import sys

from nv_compiler import CompileError
from nv_compiler.front.parser import parse

SAMPLE = """%pair = type { i32, [2 x half] }
@table = private constant { [2 x i16], <{ i8, float }> } { [2 x i16] [i16 7, i16 -2], <{ i8, float }> <{ i8 1, float 0x3FF0000000000000 }> }
@"a name" = constant [3 x i8] c"a\\00b"
@tile = internal addrspace(3) global [8 x float] undef, align 4
@outside = external global i32
define void @main(ptr noalias align 4 %x, i64 range(i64 0, 9) %n, half %h) !dbg !1 {
entry:
  %own = alloca [4 x i32], i32 2, align 4
  %i = tail call range(i32 0, 64) i32 @nv.local_id.x(), !dbg !3
  %p = getelementptr inbounds %pair, ptr %x, i32 %i, i32 1, i64 %n
  %all = load %pair, ptr %x, align 4
  %new = insertvalue %pair %all, half 0xH3C00, 1, 0
  %v = extractvalue %pair %new, 0
  call void @llvm.memcpy.p0.p0.i64(ptr align 4 %own, ptr align 2 @table, i64 8, i1 false)
  call void @llvm.memset.p0.i64(ptr %x, i8 1, i64 %n, i1 false)
  br label %loop
loop:                                             ; preds = %loop, %entry
  %k = phi i32 [ %v, %entry ], [ %next, %loop ]
  %s = phi { i32, i1 } [ { i32 1, i1 true }, %entry ], [ %o, %loop ]
  %next = add nuw i32 %k, 1, !dbg !4
  %o = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %k, i32 %v)
  %r = call i32 @llvm.fshl.i32(i32 %k, i32 %v, i32 3)
  %f = sitofp i32 %r to float
  %g = call fast float @sinf(float %f)
  %d = fdiv float %g, 2.500000e-01
  %w = call i64 @llvm.fptosi.sat.i64.f32(float %d)
  %nan = call i1 @llvm.is.fpclass.f32(float %d, i32 3)
  store float %d, ptr getelementptr (i8, ptr addrspacecast (ptr addrspace(3) @tile to ptr), i64 4)
  %old = atomicrmw add ptr @outside, i32 1 monotonic, align 4
  %swap = cmpxchg ptr %x, i32 0, i32 %old acq_rel monotonic
  %c = icmp slt i32 %next, 9
  %e = select i1 %c, ptr %p, ptr @"a name"
  fence syncscope("workgroup") seq_cst
  br i1 %c, label %loop, label %"the end"
"the end":
  call void @nv.raise.bad(i64 %w)
  unreachable
}
!1 = distinct !DISubprogram(name: "main", scope: !2, file: !2)
!2 = !DIFile(filename: "k.py", directory: "")
!3 = !DILocation(line: 3, scope: !1)
!4 = !DILocation(line: 4, scope: !1, inlinedAt: !3)
"""  # noqa: E501
PIECES = re.findall(r"[%@!]?[\w.]+|\s+|.", SAMPLE)
STRANGE = ["-1", "0", "99999999999", "i0", "i7", "i129", "void", "double", "poison", "\n", "é", '"']


def mutated(rng):
    pieces = PIECES[:]
    for _ in range(rng.choice((1, 1, 2, 5))):
        at, kind = rng.randrange(len(pieces)), rng.randrange(5)
        if kind == 0:
            del pieces[at : at + rng.choice((1, 2, 9))]
        elif kind == 1:
            pieces[at:at] = pieces[at : at + rng.choice((1, 4, 30))] * rng.choice((1, 1, 200))
        else:
            pieces[at] = rng.choice(STRANGE if kind == 2 else PIECES)
    return "".join(pieces)


def fuzz(count, seed):
    """How many inputs were read, and how many refused. Any other exception escapes."""
    rng, refused = random.Random(seed), 0
    for _ in range(count):
        text = mutated(rng)
        try:
            parse(text, "main")
        except CompileError:
            refused += 1
        except Exception as error:
            changed = [line[:200] for line in text.split("\n") if line not in SAMPLE.split("\n")]
            error.add_note("\n".join(changed[:8]))
            raise
    return count - refused, refused


if __name__ == "__main__":
    count, seed = map(int, [*sys.argv[1:], *["100000", "0"][len(sys.argv) - 1 :]])
    print("{} read, {} refused".format(*fuzz(count, seed)))
