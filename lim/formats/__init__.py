"""Texts and tables as people save them."""
