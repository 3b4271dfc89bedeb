"""What runs inside a box. It is sent as source (see `sandbox/launch.py`), and needs only the standard library.

After a fork, each memory page that either side touches costs a fault, and those faults are most of what a case costs:
hence few imports, and system calls in place of their friendlier wrappers.
"""
