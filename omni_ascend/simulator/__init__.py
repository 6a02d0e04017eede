"""A test double for llama-omni-server: its command line, its protocols and its faults.

It imports nothing else of omni-ascend, so that it can catch the mistakes of the rest.
"""
