"""Seeded faults against running desks, judged by the model's requests and the broker's journal."""
