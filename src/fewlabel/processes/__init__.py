"""Several processes, as `torchrun` or `accelerate launch` starts them.

The first process leads: it alone reads the clock, decides, prints and writes. The others wait for
the jobs that it sends, so no recipe needs to know of them, and none can take another turn.
"""
