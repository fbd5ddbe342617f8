"""Line tables, the only debug information kept. They give errors their source lines."""

from __future__ import annotations

from llvmlite import ir


class LineTable:
    """The lines of one function. Code without a table takes the line of its call."""

    def __init__(self, function: ir.Function, name: str, filename: str, line: int) -> None:
        self._module = module = function.module
        self._locations: dict[int, ir.MDValue] = {}
        file = module.add_debug_info("DIFile", {"filename": filename, "directory": ""})
        unit = {
            "language": ir.DIToken("DW_LANG_Python"),
            "file": file,
            "emissionKind": ir.DIToken("LineTablesOnly"),
        }
        subprogram = {
            "name": name,
            "file": file,
            "line": line,
            "type": module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])}),
            "isDefinition": True,
            "unit": module.add_debug_info("DICompileUnit", unit, is_distinct=True),
        }
        self._scope = module.add_debug_info("DISubprogram", subprogram, is_distinct=True)
        function.set_metadata("dbg", self._scope)
        module.add_named_metadata("llvm.dbg.cu", subprogram["unit"])
        if "llvm.module.flags" not in module.namedmetadata:
            i32 = ir.IntType(32)
            module.add_named_metadata("llvm.module.flags", [i32(2), "Debug Info Version", i32(3)])

    def location(self, line: int) -> ir.MDValue:
        if line not in self._locations:
            fields = {"line": line, "scope": self._scope}
            self._locations[line] = self._module.add_debug_info("DILocation", fields)
        return self._locations[line]
