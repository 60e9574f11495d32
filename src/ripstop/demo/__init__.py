"""`ripstop demo`: a made-up shop on a made-up fleet, in a store that is thrown away."""
