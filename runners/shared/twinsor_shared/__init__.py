"""What the runners for outside libraries have in common.

Each maps an ATen op onto the call that the library's users would write, and declines it where the
result would rest on a formula or a check of ours. So a failure is the library's own.
"""
