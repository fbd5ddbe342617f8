"""Reading what a SPIR-V module needs from its device and its caller."""

from nv_runtime.spirv.reflection import Binding, Constant, EntryPoint, Module, read_module

__all__ = ["Binding", "Constant", "EntryPoint", "Module", "read_module"]
