"""However many ways out a kernel has, a driver sees it nested less than 80 deep."""

import pytest

from nv_compiler.back.structure import Break, If, Repeat, structure
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Function, Instr, Param
from nv_compiler.ir.types import I32, VOID
from nv_compiler.passes.control.exits import limit_returns

X = Param(I32, 0)


def nesting(statements):
    """The depth of branches once all that follows a return is in an else, and if there is one."""
    deepest = returns = 0
    for statement in statements:
        arms = [statement.yes, statement.no] if isinstance(statement, If) else []
        found = [nesting(arm) for arm in ([statement.body] if type(statement) is Repeat else arms)]
        deepest = max([deepest, *(returns + bool(arms) + depth for depth, _ in found)])
        is_return = isinstance(statement, Instr) and statement.op == "ret"
        returns += is_return or any(returned for _, returned in found)
    return deepest, returns > 0


def exits(b, count):
    for n in range(count):
        with b.when(b.icmp("eq", X, n)):
            b.variable(X)
            b.ret()


def arms(b, count):
    end = b.new_block()
    for n in range(count):
        yes, no = b.new_block(), b.new_block()
        b.branch_if(b.icmp("eq", X, n), yes, no)
        b.block = yes
        b.branch(end)
        b.block = no
    b.branch(end)
    b.block = end


def in_loops(b, depth, body, count):
    """Each loop stands in a branch."""
    if not depth:
        return body(b, count)
    with b.when(b.icmp("ne", X, -depth)), b.loop() as leave_if:
        leave_if(b.icmp("ult", X, depth))
        in_loops(b, depth - 1, body, count)


def structured(depth, body, count):
    b = Builder(Function("kernel", [X], VOID))
    in_loops(b, depth, body, count)
    b.ret()
    limit_returns(b.function)
    return structure(b.function)


@pytest.mark.parametrize("body", [exits, arms])
@pytest.mark.parametrize(("depth", "count"), [(0, 1000), (1, 1000), (30, 7), (30, 90), (64, 90)])
def test_nesting_leaves_room_for_the_math_library(depth, body, count):
    assert nesting(structured(depth, body, count))[0] <= 68


def test_a_few_returns_stay_returns():
    assert nesting(structured(0, exits, 5)) == (5, True)


def size(statements):
    return sum(1 + size(s.yes) + size(s.no) if isinstance(s, If) else 1 for s in statements)


def test_the_many_exits_of_a_loop_leave_nothing_to_sort_out_after_it():
    assert size(structured(1, exits, 1000)) < 20


def breaks(statements):
    """How many leave the loop that they stand in, and the most that leave any loop within."""
    own = most = 0
    for statement in statements:
        for arm in (statement.yes, statement.no) if isinstance(statement, If) else ():
            found, within = breaks(arm)
            own, most = own + found, max(most, within)
        most = max(most, *breaks(statement.body)) if isinstance(statement, Repeat) else most
        own += isinstance(statement, Break)
    return own, most


@pytest.mark.parametrize("guarded", [0, 150, 700])
def test_no_loop_has_more_breaks_than_a_byte_counts(guarded):
    b = Builder(Function("kernel", [X], VOID))
    with b.loop() as leave_if:
        with b.when(b.icmp("ult", X, 5000)):
            for n in range(guarded):
                leave_if(b.icmp("eq", X, n))
        for n in range(guarded, 700):
            leave_if(b.icmp("eq", X, n))
    b.ret()
    assert 100 < breaks(structure(b.function))[1] < 256
