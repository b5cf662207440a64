"""Right and wrong ports of a Llama, for `twinsor compare CASE DUMPS`."""
