"""The typed SSA form on which every pass works."""
