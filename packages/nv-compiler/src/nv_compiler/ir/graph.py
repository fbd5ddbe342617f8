"""Orders, dominators and cycles of a directed graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reverse_postorder(root: Node, successors: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """The nodes that `root` reaches, each before its successors except along a cycle."""
    order, seen = [], {root}
    stack = [(root, reversed(successors(root)))]
    while stack:
        node, rest = stack[-1]
        for child in rest:
            if child not in seen:
                seen.add(child)
                stack.append((child, reversed(successors(child))))
                break
        else:
            order.append(node)
            stack.pop()
    return order[::-1]


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for child in successors(pending.pop()):
            if child not in found:
                found[child] = None
                pending.append(child)
    return list(found)


def invert(
    nodes: Sequence[Node], successors: Callable[[Node], Iterable[Node]]
) -> dict[Node, list[Node]]:
    predecessors: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for child in successors(node):
            predecessors[child].append(node)
    return predecessors


def dominators(
    order: Sequence[Node], predecessors: Mapping[Node, Sequence[Node]]
) -> dict[Node, Node]:
    """Each node's immediate dominator, given a reverse postorder. The root's is itself."""
    rank = {node: index for index, node in enumerate(order)}
    parent = {order[0]: order[0]}
    changed = True
    while changed:
        changed = False
        for node in order[1:]:
            common, *others = (p for p in predecessors[node] if p in parent)
            for other in others:
                while common != other:
                    if rank[common] > rank[other]:
                        common = parent[common]
                    else:
                        other = parent[other]
            if node not in parent or parent[node] != common:
                parent[node], changed = common, True
    return parent


def cycles(nodes: Sequence[Node], successors: Callable[[Node], Sequence[Node]]) -> list[list[Node]]:
    """The strongly connected components that hold a cycle. Edges that leave `nodes` are ignored."""
    inside = set(nodes)
    edges: dict[Node | None, list] = {n: [s for s in successors(n) if s in inside] for n in nodes}
    predecessors = invert(nodes, edges.__getitem__)
    edges[None] = list(nodes)
    found = []
    for node in reverse_postorder(None, edges.__getitem__)[1:]:
        if node in inside:
            component = reachable([node], lambda n: (p for p in predecessors[n] if p in inside))
            inside.difference_update(component)
            if len(component) > 1 or node in edges[node]:
                found.append(component)
    return found
