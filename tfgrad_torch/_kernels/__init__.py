"""The frames that families of ops share, and the portable twins of the native kernels."""
