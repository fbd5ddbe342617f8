"""Random kernels with many exits, references chosen as they run, and threads that work together.

Every number is a whole one below 2**15, so Python itself can run them as the oracle. They are free
of races: a thread writes only its own rows and records, and reads those of others only between two
barriers, where nobody writes.
"""

import random
import re
from dataclasses import dataclass, replace

import numpy as np

from random_programs import Statement, required, simple, text_of

PARAMETERS = "x, rows, records, totals, m"
ELEMENTS = ["uint8", "int16", "int32", "int32", "int64", "float32", "float64"]
#: How often a program has each. Warps take lavapipe several times as long to compile as the rest.
FEATURES = {"references": 0.3, "records": 0.25, "barriers": 0.25, "atomics": 0.2, "warps": 0.1}
VARIABLES = ("u", "v", "w")

#: Functions that a kernel may call. Each field is filled with a random expression.
CALLEES = {
    "pick": "def pick(a, b, u, v, w):\n if {condition}: return a\n b[{index}] = {small}\n return b",
    "part": "def part(a, b, u, v, w):\n for k in range(u & 3):\n"
    "  if number(a[k]) > {small}: return a[::-1], number(k)\n return b[::1], {number}",
    "made": "def made(a, u, v, w):\n new = local_array(4, ELEMENT)\n for k in range(4):\n"
    "  new[k] = (number(a[3 - k]) + {small}) & 127\n if {condition}: return new\n"
    " new[{index}] = {small}\n return new",
    "either": "def either(a, b, u, v, w):\n if number(a.key) > {small}: return a\n"
    " b.key = {small}\n return b",
    "built": "def built(a, u, v, w):\n new = local_array(1, RECORD)[0]\n new.key = {small}\n"
    " new.weight = a.key\n new.parts[:] = a.parts[{index}]\n return new",
    "sample": "def sample(a, u, v, w):\n new = SAMPLE\n new.parts[{index}] = a.key\n return new",
}


@dataclass(frozen=True)
class Program:
    seed: int
    functions: tuple[Statement, ...]
    element: str
    #: For `cuda.jit`, whose integers are exact. The others are narrowed.
    for_cuda: bool
    groups: int
    group_size: int

    @property
    def source(self):
        return "\n".join(text_of(self.functions)) + "\n"

    @property
    def record(self):
        fields = [("key", "u1"), ("weight", "f4"), ("parts", self.element, 4)]
        return np.dtype(fields, align=self.seed % 4 > 0)

    def arguments(self):
        rng, threads = np.random.default_rng(self.seed), self.groups * self.group_size
        records = np.zeros(threads, self.record)
        for name in self.record.names:
            records[name] = rng.integers(0, 128, records[name].shape)
        x, rows = (rng.integers(0, 128, n).astype(self.element) for n in (68, (threads, 4)))
        return x, rows, records, np.zeros(5, np.int32), np.int32(rng.integers(1, 7))


@dataclass(frozen=True)
class Place:
    """What a statement may do where it stands."""

    depth: int
    in_loop: bool = False
    #: All threads of the group that have not ended come here together.
    together: bool = True
    #: A thread may leave the loop by itself, since nothing in it needs the others.
    may_break: bool = False


class Generator:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(f"cooperation {seed}")
        self.features = {name for name, share in FEATURES.items() if self.rng.random() < share}
        form = self.rng.random()
        self.exits = self.rng.randint(100, 300) if form < 0.015 else self.rng.randint(9, 45)
        if form > 0.1:
            self.exits = 0
            self.features.update(self.rng.choices(list(FEATURES), list(FEATURES.values())))
        self.group_size = self.rng.choice([32, 64] if "warps" in self.features else [8, 24, 32, 64])
        #: Whether single threads may end early, after which a shuffle could ask for their values.
        self.returns = bool(self.exits) or self.rng.random() < 0.5
        #: Whether threads may wait at different barriers, after which they are together no more.
        self.parts = "warps" not in self.features and self.rng.random() < 0.6
        self.names = 0

    def fresh(self):
        self.names += 1
        return f"k{self.names}"

    def variable(self):
        return self.rng.choice(VARIABLES)

    def index(self):
        return self.rng.choice(["0", "3", "-1", f"{self.variable()} & 3", f"{self.variable()} & 3"])

    def writable(self):
        choices = ["rows[i]", "p", "p", "own", "tile[t]", "rows[i, ::-1]"]
        return self.rng.choice(choices + ["r.parts[:]"] * 2 * ("records" in self.features))

    def readable(self):
        fixed = ["TABLE", "x[m:m + 4]", f"x[{self.variable()} & 63:][:4]", "q", "q"]
        return self.rng.choice(fixed) if self.rng.random() < 0.5 else self.writable()

    def record(self):
        return self.rng.choice(["records[i]", "r", "r", "mine[0]", "ours[t]"])

    def leaf(self, plain=False):
        form = self.rng.random()
        if plain or form < 0.5:
            return self.variable() if form < 0.85 else str(self.rng.randrange(200))
        if form < 0.75 and "references" in self.features:
            return f"number({self.readable()}[{self.index()}])"
        if form > 0.8 and "records" in self.features:
            field = self.rng.choice(["key", "weight", f"parts[{self.index()}]"])
            return f"number({self.record()}.{field})"
        return self.rng.choice(["t", "m", f"number(x[{self.variable()} & 63])", "number(x[m])"])

    def number(self, plain=False, mask=32767):
        pattern = self.rng.choice(["{} * 5 + {}", "{} ^ {} >> 2", "{} * {} + 3", "{} - {}"])
        return f"({pattern.format(self.leaf(plain), self.leaf(plain))}) & {mask}"

    def small(self, plain=False):
        return f"({self.number(plain, 127)})"

    def condition(self, plain=False):
        if self.rng.random() < 0.6:
            return f"{self.leaf(plain)} & {self.rng.choice([1, 2, 3, 5])} == 0"
        return f"{self.leaf(plain)} & 63 {self.rng.choice('<>')} {self.leaf(plain)} & 63"

    def uniform(self):
        return self.rng.choice(["m > 3", "m & 1", "m < 6", "g & 1", "x[g] > 60"])

    def call(self, name, *args):
        return f"{name}({', '.join(args)}, u, v, w)"

    def block(self, place, size):
        statements = []
        while size > 0:
            share = self.rng.randint(1, size) if place.depth else 1
            if share > 1:
                compound = self.rng.choice([self.branch, self.loop])
                statements.append(compound(replace(place, depth=place.depth - 1), share - 1))
            else:
                kinds = [getattr(self, name) for name in FEATURES if name in self.features]
                statements.append(self.rng.choice([self.plain, self.jump, *kinds * 3])(place))
            size -= share
        return tuple(statements)

    def branch(self, place, size):
        uniform, other = self.rng.random() < 0.4, self.rng.randrange(size)
        place = replace(place, together=place.together and uniform)
        head = f"if {self.uniform() if uniform else self.condition()}:"
        return Statement((head,), self.block(place, size - other), self.block(place, other))

    def loop_head(self, place, uniform):
        count = self.rng.choice(["m", "3", "1, m"]) if uniform else f"{self.variable()} & 3"
        together = place.together and uniform
        inner = replace(place, in_loop=True, together=together, may_break=not together)
        return f"for {self.fresh()} in range({count}):", inner

    def loop(self, place, size):
        head, inner = self.loop_head(place, self.rng.random() < 0.5)
        return Statement((head,), self.block(inner, size))

    def plain(self, place):
        return simple(f"{self.variable()} = {self.number()}")

    def ways_out(self, place):
        return ["return"] * self.returns + ["break", "continue"] * place.may_break

    def jump(self, place):
        if not self.ways_out(place):
            return self.plain(place)
        way = self.rng.choice(self.ways_out(place))
        return simple(f"if {self.condition()}:", f"    rows[i, 1] = {self.small()}", f"    {way}")

    def references(self, place):
        one, other, source = self.writable(), self.writable(), self.readable()
        test = self.uniform() if self.rng.random() < 0.4 else self.condition()
        made = self.call("made", source)
        forms = [
            f"p = {one} if {test} else {other}",
            f"q = {source} if {test} else {self.readable()}",
            f"{one}[{self.index()}] = {self.small()}",
            f"p = {self.call('pick', one, other)}",
            f"p, {self.variable()} = {self.call('part', one, other)}",
            f"{self.variable()} = number({made}[{self.index()}])",
            # In a loop, the array from the pass before might still be in use.
            f"p[:] = {made}" if place.in_loop else f"{self.rng.choice('pq')} = {made}",
        ]
        return simple(self.rng.choice(forms))

    def records(self, place):
        one, other = self.record(), self.record()
        made = self.call(self.rng.choice(["built", "sample"]), one)
        forms = [
            f"r = {one} if {self.condition()} else {other}",
            f"r = {self.call('either', one, other)}",
            f"{one}.{self.rng.choice(['key', 'weight', 'parts[u & 3]'])} = {self.small()}",
            f"records[i] = {made}" if place.in_loop else f"r = {made}",
        ]
        return simple(self.rng.choice(forms))

    def barriers(self, place):
        if not (place.together or self.parts):
            return self.plain(place)
        other = f"{self.variable()} % {self.group_size}"
        reads = [f"tile[{other}, {self.index()}]", f"rows[i - t + {other}, {self.index()}]"]
        reads += [f"bins[{self.variable()} & 3]"] * 2 * ("atomics" in self.features)
        reads += [f"ours[{other}].key"] * 2 * ("records" in self.features)
        read, first = self.rng.choice(reads), "barrier()"
        # Each thread stops at two barriers, so those in different branches are in the same phase.
        if not self.parts and self.rng.random() < 0.4:
            first = f"{self.variable()} = number(count({self.condition()}))"
        write = f"{self.rng.choice(['tile[t, ', 'rows[i, '])}{self.index()}] = {self.small()}"
        return simple(write, first, f"{self.variable()} = number({read})", "barrier()")

    def atomics(self, place):
        value = f"int32({self.small()})"
        if self.rng.random() < 0.1:
            lines = "while cas(totals, 3, 0, 1):", "    pass", "fence()", f"totals[4] += {value}"
            return simple(*lines, "fence()", "exch(totals, 3, 0)")
        forms = [
            f"add(totals, 0, {value})",
            f"most(totals, 1, {value})",
            f"xor(totals, 2, {value})",
        ]
        return simple(self.rng.choice([*forms, f"add(bins, {self.variable()} & 3, {value} & 3)"]))

    def warps(self, place):
        if not place.together:
            return self.plain(place)
        name, own, test = self.variable(), f"int32({self.variable()})", self.condition(plain=True)
        forms = [
            [f"{name} = number(ballot(ALL, {test}) % uint32(32749))"],
            [f"{name} = {name} ^ number(any_of(ALL, {test}))"],
            [
                f"mask = ballot(ALL, {test})",
                f"if {test}:",
                f"    {name} = number(ballot(mask, {self.condition()}) % uint32(32749))",
            ],
        ]
        shuffles = [
            [f"{name} = number(shuffle(ALL, {own}, {self.variable()} & 31))"],
            [f"{name} = number(shuffle_xor(ALL, {own}, {self.rng.choice([1, 4, 16])}))"],
            [f"{name} = number(shuffle_down(ALL, {own}, {self.rng.choice([1, 3, 16])}))"],
        ]
        return simple(*self.rng.choice(forms + shuffles * 2 * (not self.returns)))

    def many_exits(self):
        """One statement with `self.exits` ways out: in a row, as arms, or both in a loop."""
        place, head = Place(0, together=False), "if m:"
        if self.rng.random() < 0.5:
            head, place = self.loop_head(place, self.rng.random() < 0.7)
        as_arms, lines = self.rng.random() < 0.3, []
        for n in range(self.exits):
            test = f"{self.variable()} % {2 * self.exits + 1} == {n}"
            step = f"{self.variable()} = {self.number(plain=self.rng.random() < 0.8)}"
            way = self.rng.choice(self.ways_out(place))
            leave = f"rows[i, {n % 4}] = {self.rng.choice([n % 128, 'u & 127'])}; {way}"
            if as_arms:
                lines.append(f"{'el' * (n > 0)}if {test}: {self.rng.choice([step, step, leave])}")
            elif self.rng.random() < 0.15:
                lines.append(f"assert number(x[{self.variable()} & 63]) != {128 + n}")
            else:
                lines.append(f"if {test}: {leave}")
                lines += [step] * (self.rng.random() < 0.4)
        return Statement((head,), (simple(*lines),) if as_arms else tuple(map(simple, lines)))

    def callee(self, name):
        parts = {"condition": self.condition(True), "index": self.index()}
        parts |= {"small": self.small(True), "number": self.number(True)}
        return required("@callee", *CALLEES[name].format(**parts).splitlines())

    def program(self):
        body = list(self.block(Place(2), self.rng.randint(2, 4 if self.exits else 7)))
        if self.exits:
            body.insert(self.rng.randint(0, len(body)), self.many_exits())
        text, size = "\n".join(text_of(body)), self.group_size
        words = set(re.findall(r"\w+", text))
        # For each name: how it is set up, and how what became of it reaches the results.
        uses = {
            "own": (["own = local_array(4, ELEMENT)", "own[:] = u"], "own[v & 3]"),
            "tile": ([f"tile = shared_array(({size}, 4), ELEMENT)", "tile[t] = v"], "tile[t, 0]"),
            "mine": (["mine = local_array(1, RECORD)", "mine[0] = records[i]"], "mine[0].key"),
            "ours": (
                [f"ours = shared_array({size}, RECORD)", "ours[t] = records[i]"],
                "ours[t].key",
            ),
            "bins": (["bins = shared_array(4, int32)", "if t < 4: bins[t] = 0"], "0"),
            "p": (["p = rows[i]"], "p[w & 3]"),
            "q": (["q = TABLE"], "q[u & 3]"),
            "r": (["r = records[i]"], "r.parts[v & 3]"),
        }
        uses = {name: use for name, use in uses.items() if name in words}
        start = ["i, t, g = number(global_id(0)), number(local_id(0)), number(group_id(0))"]
        start += ["u, v, w = number(rows[i, 0]), number(rows[i, 1]), i * 37"]
        start += [line for lines, _ in uses.values() for line in lines]
        start += ["barrier()"] * bool({"tile", "ours", "bins"} & words)
        results = " + ".join(["u + v * 3 + w * 7", *(f"number({end})" for _, end in uses.values())])
        end = required(f"records[i].weight = {results}")
        kernel = required(f"def kernel({PARAMETERS}):", body=(required(*start), *body, end))
        callees = [self.callee(name) for name in CALLEES if name in words]
        for_cuda = bool({"warps", "barriers"} & self.features) or self.rng.random() < 0.4
        element, groups = self.rng.choice(ELEMENTS), self.rng.choice([1, 2, 3])
        return Program(self.seed, (*callees, kernel), element, for_cuda, groups, size)


def generate(seed):
    return Generator(seed).program()
