"""What differs between a CPU and a GPU: moving arrays, precision, threads, numba and CUDA graphs."""
