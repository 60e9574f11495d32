"""What all kernels build on: C types, buffers, hashing, protobuf's wire format and Arrow's layouts."""
