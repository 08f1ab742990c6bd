"""Subscriptions, and the queues between them and the pipeline."""
