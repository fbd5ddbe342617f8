"""Run compute SPIR-V on any Vulkan device."""
