"""Auditing a desk from its log alone: what had the model read, and is the log whole?"""

from midturn.audit.chain import Chain
from midturn.audit.export import to_cloudevent, write_cloudevents, write_csv
from midturn.audit.findings import Audit, Delivery, Instruction, Order, Summary
from midturn.audit.pruning import prune

__all__ = [
    "Audit",
    "Chain",
    "Delivery",
    "Instruction",
    "Order",
    "Summary",
    "prune",
    "to_cloudevent",
    "write_cloudevents",
    "write_csv",
]
