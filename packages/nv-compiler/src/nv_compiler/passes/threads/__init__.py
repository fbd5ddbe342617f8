"""How the kernel's threads are laid on invocations, and how they meet."""
