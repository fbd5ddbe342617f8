"""What a kernel can call beyond Python. Each function's typing and lowering stand together."""
