"""The eager routes: kernels of ours that stand in for those of ATen on the CPU."""
