"""Gives keys the names, and lines the labels, that LogQL knows them by."""
