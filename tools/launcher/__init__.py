"""The launcher: builds Transom, boots it in an emulator, and runs its tests and benchmarks.

Only `test` and `bench` use packages from PyPI. All else needs Python's standard library alone.
"""
