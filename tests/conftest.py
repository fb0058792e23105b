import os

# The tests run in several processes, whose BLAS threads would only fight for the cores.
for name in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
    os.environ.setdefault(name, "1")
