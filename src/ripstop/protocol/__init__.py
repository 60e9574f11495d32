"""What passes between a store and its clients and agents, and who may send what."""
