"""The largest error of each float32 function of one argument, over all 2**32 operands.

    python tests-integration/measure_every_float.py [NAME ...]

The device compares each result with the library's float64 one, and mpmath then judges the worst.
This takes a GPU. The exit status is 1 if an error exceeds its bound.
"""

import sys

import numpy as np

import nv_compiler
from math_cases import CASES, operands
from math_device import device, evaluate, features, flushes
from numba_vulkan.device.probing import run_shader
from ulp_errors import worst_error

THREADS = 2**20
#: Each thread takes 2**12 operands in a row, and gives the bits of the worst.
KERNEL = """
declare i32 @nv.local_id.x()
declare i32 @nv.group_id.x()
declare float @nv.math.NAME.f32(float)
declare double @nv.math.NAME.f64(double)
declare double @llvm.fabs.f64(double)
declare double @llvm.maxnum.f64(double, double)

define void @kernel(ptr %operands, ptr %errors) {
entry:
  %group = call i32 @nv.group_id.x()
  %lane = call i32 @nv.local_id.x()
  %first = mul i32 %group, 64
  %i = add i32 %first, %lane
  %start = shl i32 %i, 12
  %end = add i32 %start, 4096
  br label %loop
loop:
  %bits = phi i32 [%start, %entry], [%next, %loop]
  %record = phi double [0.0, %entry], [%worst, %loop]
  %holder = phi i32 [%start, %entry], [%at, %loop]
  %x = bitcast i32 %bits to float
  %wide = fpext float %x to double
  %single = call float @nv.math.NAME.f32(float %x)
  %close = call double @nv.math.NAME.f64(double %wide)
  %found = fpext float %single to double
  %close_bits = bitcast double %close to i64
  %exponent = and i64 %close_bits, u0x7FF0000000000000
  %binade = bitcast i64 %exponent to double
  %unit = call double @llvm.maxnum.f64(double %binade, double 0x3810000000000000)
  %gap = fsub double %found, %close
  %ratio = fdiv double %gap, %unit
  %size = call double @llvm.fabs.f64(double %ratio)
  %nearest = fptrunc double %close to float
  %same = fcmp oeq float %nearest, %single
  %ours_nan = fcmp uno float %single, 0.0
  %theirs_nan = fcmp uno double %close, 0.0
  %both_nan = and i1 %ours_nan, %theirs_nan
  %agree = or i1 %same, %both_nan
  %broken = fcmp uno double %size, 0.0
  %distance = select i1 %broken, double 1.0, double %size
  %error = select i1 %agree, double 0.0, double %distance
  %worse = fcmp ogt double %error, %record
  %worst = select i1 %worse, double %error, double %record
  %at = select i1 %worse, i32 %bits, i32 %holder
  %next = add i32 %bits, 1
  %more = icmp ne i32 %next, %end
  br i1 %more, label %loop, label %done
done:
  %operand_cell = getelementptr i32, ptr %operands, i32 %i
  %error_cell = getelementptr double, ptr %errors, i32 %i
  store i32 %at, ptr %operand_cell
  store double %worst, ptr %error_cell
  ret void
}
"""


def largest_error(name):
    shader = nv_compiler.compile_llvm(KERNEL.replace("NAME", name), "kernel", features())
    arrays = [np.zeros(THREADS, np.float32), np.zeros(THREADS)]
    x, errors = run_shader(device(), shader, THREADS, arrays)
    counted = np.isfinite(x) & (x != 0) & CASES[name].bounded(x)
    if flushes(np.float32):
        counted &= abs(x) >= np.finfo(np.float32).tiny
    x = x[np.argsort(-errors * counted)[:50]]
    return worst_error(name, [x], evaluate(name, x), len(x), flushes(np.float32))


def main():
    unary = [name for name in CASES if len(operands(name, 8, np.float32)) == 1]
    print(device().name, device().info.driver, "\n\n| function | float32 | at | bound |")
    passed = True
    for name in sys.argv[1:] or unary:
        (error, at), bound = largest_error(name), CASES[name].bounds[0]
        print(f"| `{name}` | {error:.3f} | {at} | {bound} |", flush=True)
        passed &= error <= bound
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
