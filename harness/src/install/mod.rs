//! What a `twinsor` outside its checkout carries with it.
