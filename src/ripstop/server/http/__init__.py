"""What every HTTP route stands on: connections, routing, request bodies and responses, each within its bounds."""
