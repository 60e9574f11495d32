"""What a server says about itself: its readiness, its metrics and its last hour."""
