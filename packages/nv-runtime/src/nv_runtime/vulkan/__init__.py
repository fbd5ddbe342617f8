"""Vulkan itself: the loader, the instance, and the handles of an open device."""
