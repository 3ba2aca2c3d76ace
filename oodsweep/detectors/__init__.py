"""Outlierness measures."""
