"""Review sessions: worklists, entries and their summaries. Nothing here imports torch."""
