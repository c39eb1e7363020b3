"""Every policy, once, with no I/O, clock or SDK.

A rule takes a `Draft` (a desk's state, its settings and the time) and emits events into it. Events
fold into state, and nothing else changes state.
"""
