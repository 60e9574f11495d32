"""The web console: its static files, the routes that serve them, and its sessions."""
