"""Each native op in plain torch ops: the fallback, and the reference for the kernels' tests.

Internal. These run on any device and can be differentiated any number of times.
"""
