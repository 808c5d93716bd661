"""How a CPU and a GPU differ: moving arrays, precision, threads, numba and CUDA graphs."""
