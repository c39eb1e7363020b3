"""Auditing a desk from its log alone, checking its exports, and deleting from it."""

from midturn.audit.chain import Chain
from midturn.audit.erasing import Erasure, erase
from midturn.audit.export import to_cloudevent, write_cloudevents, write_csv
from midturn.audit.findings import Day, Delivery, Finding, Instruction, Order, Step, Story, Summary
from midturn.audit.pruning import Pruning, preview_prune, prune
from midturn.audit.rendering import as_html, as_lines
from midturn.audit.reporting import Audit, report
from midturn.audit.story import story_of
from midturn.audit.verifying import Verdict, verify

__all__ = [
    "Audit",
    "Chain",
    "Day",
    "Delivery",
    "Erasure",
    "Finding",
    "Instruction",
    "Order",
    "Pruning",
    "Step",
    "Story",
    "Summary",
    "Verdict",
    "as_html",
    "as_lines",
    "erase",
    "preview_prune",
    "prune",
    "report",
    "story_of",
    "to_cloudevent",
    "verify",
    "write_cloudevents",
    "write_csv",
]
